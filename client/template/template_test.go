package template

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/internal/format/templatelang"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// server has two instances of a service, and a variable once color is set.
type server struct {
	mu    sync.Mutex
	color string
	index uint64
	down  bool
}

func (s *server) set(color string, down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.color, s.down = color, down
	s.index++
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var query nodeproto.TaskQuery
	if err := json.NewDecoder(r.Body).Decode(&query); err != nil || s.down {
		return nil, errors.Join(err, errors.New("down"))
	}
	reply, w := map[string]any{"Index": s.index + 1}, httptest.NewRecorder()
	switch {
	case query.Namespace != "default":
		w.WriteHeader(http.StatusForbidden)
	case r.URL.Path == nodeproto.ReadServices.Path:
		reply["Services"] = []*model.ServiceRegistration{
			{ID: "2", ServiceName: "db", Address: "b", Port: 2, Tags: []string{"spare"}}, {ID: "1", ServiceName: "db", Address: "a", Port: 1},
		}
	case query.Name == "fixed":
		reply["Variables"] = []*nodeproto.Variable{{Path: "fixed", Items: map[string]string{"a/b": "x", "c": "y"}}}
	case s.color != "" && query.Name != "absent":
		reply["Variables"] = []*nodeproto.Variable{{Path: "paint", ModifyIndex: 7, Items: map[string]string{"color": s.color}}}
	}
	err := json.NewEncoder(w).Encode(reply)
	return w.Result(), err
}

func config(t *testing.T, s *server, spec *model.Template) Config {
	dir := allocdir.Dir(filepath.Join(t.TempDir(), "id"))
	if err := errors.Join(dir.Build([]string{"web"}), dir.WriteFile("web/local/in", []byte("read"), 0o644, allocdir.Agent)); err != nil {
		t.Fatal(err)
	}
	spec.DestPath = "local/out"
	env := &taskenv.Env{Vars: map[string]string{"WHO": "me"}}
	return Config{
		Templates: []*model.Template{spec}, Dir: dir, Task: "web", Owner: allocdir.Agent, Namespace: "default", Servers: &nodeproto.Client{Transport: s},
		Paths: env, Env: func() *taskenv.Env { return env }, Waiting: func(string) {}, StoreDigest: func(string, string) {},
		Policy: Policy{FunctionDenylist: []string{"md5sum", "no-name"}},
	}
}

func render(t *testing.T, text string) (string, error) {
	cfg := config(t, &server{color: "red"}, &model.Template{EmbeddedTmpl: text})
	set, err := New(cfg)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- set.Run(ctx, nil) }()
	select {
	case err = <-done:
	case <-set.Rendered():
		cancel()
		err = <-done
	}
	out, _ := os.ReadFile(cfg.Dir.Path("web/local/out"))
	return string(out), err
}

func TestLanguage(t *testing.T) {
	t.Setenv("AGENTS_OWN", "hush")
	for text, want := range map[string]string{
		`{{ env "WHO" | toUpper }}{{ envOrDefault "NONE" "-" }}{{ sprig_env "AGENTS_OWN" }}`:                           "ME-",
		`{{ 5 | subtract 2 }} {{ divide 2 7 }} {{ modulo 2 5 }} {{ add 1 0.5 }} {{ "3" | parseInt | multiply 2 }}`:     "3 3 1 1.5 6",
		`{{ range $i := loop 2 4 }}{{ $i }}{{ end }}{{ range loop 2 }}{{ . }}{{ end }}`:                                "2301",
		`{{ "a,b" | split "," | join ";" }} {{ "a,b" | split "," | contains "b" }} {{ "a\n\nb" | indent 1 }}`:          "a;b true  a\n\n b",
		`{{ with parseJSON "{\"a\":[1]}" }}{{ toJSON . }} {{ toYAML . }} {{ toTOML . }}{{ end }}`:                      "{\"a\":[1]} a:\n- 1 a = [1.0]",
		`{{ define "t" }}<{{ . }}>{{ end }}{{ executeTemplate "t" 1 | sprig_quote }} {{ file "local/in" }}`:            `"<1>" read`,
		`{{ scratch.MapSet "m" "b" 2 }}{{ scratch.MapSet "m" "a" 1 }}{{ scratch.MapValues "m" }}`:                      "[1 2]",
		`{{ range nomadService "db" }}{{ .Address }}:{{ .Port }} {{ end }}{{ len (nomadService 1 "k" "db") }}`:         "a:1 b:2 1",
		`{{ range nomadService "spare.db" }}{{ .Address }}{{ end }}{{ range nomadServices }}{{ .Tags }}{{ end }}`:      "b[spare]",
		`{{ with nomadVar "paint" }}{{ .color }}{{ .none }} {{ .color.Value | toJSON }} {{ .Metadata.Path }}{{ end }}`: `red "red" paint`,
		`{{ nomadVarExists "absent" }} {{ range nomadVarList }}{{ . }}{{ end }}`:                                       "false paint",
	} {
		if got, err := render(t, text); got != want || err != nil {
			t.Errorf("%s\ngave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestAVariablesItemsAndMaps(t *testing.T) {
	for text, want := range map[string]string{
		`{{ .ItemsMap | toJSON }} {{ toJSON . }}`:                                              `{"a/b":"x","c":"y"} {"a/b":"x","c":"y"}`,
		`{{ .ItemsMap | toYAML }} {{ toYAML . }}`:                                              "a/b: x\nc: \"y\" a/b: x\nc: \"y\"",
		`{{ .ItemsMap | toTOML }} {{ toTOML . }}`:                                              "\"a/b\" = \"x\"\nc = \"y\" \"a/b\" = \"x\"\nc = \"y\"",
		`{{ .Keys | join "," }} {{ .Values | join "," }} {{ range .Tuples }}{{ .V }}{{ end }}`: "a/b,c x,y xy",
		`{{ range . }}{{ .Key }}@{{ .Metadata.Path }}:{{ len .Parent.Items }} {{ end }}`:       "a/b@fixed:2 c@fixed:2 ",
		`{{ (nomadVar "paint").Metadata.ModifyIndex }} {{ .Parent.CreateTime.Time.Year }}`:     "7 1970",
		`{{ .c | toUpper }} {{ eq .c "y" }} {{ .c | sprig_b64enc }} {{ .none | trimSpace }}`:   "Y true eQ== ",
		`{{ explodeMap . | toJSON }} {{ sprig_hasKey . "c" }}`:                                 `{"a":{"b":"x"},"c":"y"} true`,
		`{{ "c=1,d=2" | splitToMap "," "=" | mergeMap .ItemsMap | toJSON }}`:                   `{"a/b":"x","c":"y","d":"2"}`,
		`{{ "c=1" | splitToMap "," "=" | mergeMapWithOverride . | toJSON }} {{ .c }}`:          `{"a/b":"x","c":"1"} y`,
		`{{ parseJSON "[\"p\",\"q\"]" | join "" }} {{ spew_sprintf "%#v" 1 }}`:                 "pq (int)1",
	} {
		if got, err := render(t, `{{ with nomadVar "fixed" }}`+text+`{{ end }}`); got != want || err != nil {
			t.Errorf("%s\ngave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestSubmissionKnowsExactlyTheFunctionsThatExist(t *testing.T) {
	funcs := (&pass{set: new(Set)}).funcs(nil)
	for builtIn := range printers {
		delete(funcs, builtIn)
	}
	if diff := cmp.Diff(templatelang.Functions(), slices.Sorted(maps.Keys(funcs))); diff != "" {
		t.Errorf("(-declared +implemented):\n%s", diff)
	}
	refused, err := templatelang.Check(`{{ define "t" }}{{ if 1 }}{{ else }}{{ (peerings "a").PEM }}{{ end }}{{ end }}{{ template "t" }}{{ 1 | plugin }}`, "", "")
	if !slices.Equal(refused, []string{"peerings", "plugin"}) || err != nil {
		t.Errorf("the refused functions are %v, with the error %v", refused, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{{ nomadService "db?ns=other" }}`:   "a feature of Nomad that Caravan lacks",
		`{{ nomadServices "?ns=other" }}`:    "a feature of Nomad that Caravan lacks",
		`{{ nonesuch }}`:                     `"nonesuch" not defined`,
		`{{ toUpper 1 }}`:                    "it takes string, not int",
		`{{ key "a" }}`:                      "needs Consul",
		`{{ md5sum "a" }}`:                   "function_denylist",
		`{{ file "../../x" }}`:               "leaves the allocation's folder",
		`{{ nomadVar "paint@other" }}`:       "403",
		`{{ divide 0 1 }}`:                   "divide by zero",
		`{{ sprig_repeat 99999999999 "x" }}`: "larger than",
		`{{ range loop 99999 }}{{ sprig_repeat 999 "x" }}{{ end }}`:              "larger than",
		`{{ define "t" }}{{ executeTemplate "t" }}{{ end }}{{ template "t" . }}`: "nested more than",
	} {
		if _, err := render(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %.300v, want one with %q", text, err, want)
		}
	}
}

func TestTemplateWaitsForAVariableAndFollowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(server)
		cfg := config(t, s, &model.Template{EmbeddedTmpl: "\ufeffCOLOR=\"{{ (nomadVar `paint`).color }}\"\r\n", Envvars: true})
		said, changes := make(chan string, 9), make(chan Change, 9)
		cfg.Waiting = func(message string) { said <- message }
		set, err := New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = set.Run(t.Context(), func(_ context.Context, c Change) error { changes <- c; return nil }) }()
		if message := <-said; message != `Missing: variable "paint"` {
			t.Errorf("it said %q", message)
		}

		step := func(color string, down bool, want string, wantChanges int) {
			t.Helper()
			s.set(color, down)
			time.Sleep(time.Minute)
			if env, err := set.Env(); env["COLOR"] != want || err != nil || len(changes) != wantChanges {
				t.Errorf("env = %v, %v after %d changes; want %s after %d", env, err, len(changes), want, wantChanges)
			}
		}
		step("red", false, "red", 0)
		step("red", false, "red", 0)
		step("blue", true, "red", 0)
		step("blue", false, "blue", 1)
		if change := <-changes; !change.ByVariable {
			t.Errorf("change = %+v", change)
		}
	})
}

func TestWaitHoldsAChangeUntilItsInputsAreQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{color: "red"}
		spec := &model.Template{EmbeddedTmpl: "COLOR={{ (nomadVar `paint`).color }}", Envvars: true}
		spec.Wait = &model.WaitConfig{Min: new(5 * time.Second), Max: new(8 * time.Second)}
		set, err := New(config(t, s, spec))
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = set.Run(t.Context(), func(context.Context, Change) error { return nil }) }()
		<-set.Rendered()
		for _, step := range [][2]string{{"blue", "red"}, {"green", "red"}, {"pink", "pink"}} { // the third passes wait.max
			s.set(step[0], false)
			time.Sleep(3 * time.Second)
			if env, _ := set.Env(); env["COLOR"] != step[1] {
				t.Errorf("3 s after %s, the file has %s, want %s", step[0], env["COLOR"], step[1])
			}
		}
	})
}
