//go:build linux

package client

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestRoutesAnswerOrNameTheMistake(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.run(model.JobService, r.task("main", "echo hello; echo key > $NOMAD_SECRETS_DIR/key; "+politely, ""))
	r.awaitFile("ready", "up\n")
	r.await(id, model.ClientRunning)
	r.until("the log", func() bool {
		_, body := r.call("GET", "fs/logs/"+id+"?task=main&type=stdout&plain=true", "", "")
		return body == "hello\n"
	})
	for _, c := range []struct {
		method, path, body string
		status             int
		want               string
	}{
		{"GET", "fs/logs/ID?task=main&type=stdout&origin=end&offset=3", "", 200, `"Data":"bG8K"`},
		{"GET", "fs/logs/ID?task=other&type=stdout", "", 400, `unknown task name "other"`},
		{"GET", "fs/logs/ID?task=main&type=../x", "", 400, "stdout or stderr"},
		{"GET", "fs/readat/ID?path=alloc/logs/main.stdout.0&offset=1&limit=3", "", 200, "ell"},
		{"GET", "fs/ls/ID", "", 200, `"Name":"main"`},
		{"GET", "fs/cat/ID?path=main/secrets/key", "", 403, "secrets"},
		{"GET", "fs/cat/ID?path=absent", "", 404, "absent"},
		{"GET", "fs/cat/ID?path=main", "", 400, "not a regular file"},
		{"GET", "fs/ls/nonesuch", "", 404, "Unknown allocation"},
		{"GET", "allocation/ID/stats", "", 200, `"main":{"ResourceUsage"`},
		{"GET", "allocation/ID/gc", "", 409, "has not ended"},
		{"PUT", "allocation/ID/signal", `{"Task":"other"}`, 404, "unknown task"},
		{"PUT", "allocation/ID/signal", `{"Signal":"SIGNOPE"}`, 400, "SIGNOPE"},
		{"PUT", "metadata", `{"Meta":{"a b":"c"}}`, 400, `"a b"`},
		{"GET", "stats", "", 200, `"Uptime"`},
	} {
		status, body := r.call(c.method, strings.Replace(c.path, "ID", id, 1), c.body, "")
		if status != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%s %s = %d %q, want %d with %q", c.method, c.path, status, body, c.status, c.want)
		}
	}
}

func TestEveryRouteChecksItsToken(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.acl = true })
	id := r.run(model.JobService, r.task("main", idle, ""))
	r.await(id, model.ClientRunning)
	const elsewhere = `namespace "other" { policy = "write" }`
	for _, route := range r.Client.mux.Routes() {
		path := strings.Replace(strings.TrimPrefix(route.Path, "/v1/client/"), "{alloc}", id, 1)
		if status, _ := r.call(route.Method, path, "", elsewhere); status != http.StatusForbidden && !strings.HasSuffix(path, "/exec") {
			t.Errorf("%s %s = %d for another namespace's token", route.Method, path, status)
		}
	}
	for token, allowed := range map[string]bool{
		elsewhere: false,
		`namespace "default" { capabilities = ["alloc-exec"] }`:                    false, // raw_exec has no isolation
		`namespace "default" { capabilities = ["alloc-exec", "alloc-node-exec"] }`: true,
	} {
		if _, _, err := r.execute(id, token, "", "true"); (err == nil) != allowed {
			t.Errorf("exec with %s: %v", token, err)
		}
	}
}

// execute runs a command as a browser does, with the token in the first message.
func (r *rig) execute(id, token, stdin string, args ...string) (stdout string, code int, _ error) {
	ctx, server := r.t.Context(), httptest.NewServer(r.Handler())
	defer server.Close()
	query := url.Values{"task": {"main"}, "ws_handshake": {"true"}, "command": {string(harness.Must(json.Marshal(args))(r.t))}}
	conn, _, err := websocket.Dial(ctx, server.URL+"/v1/client/allocation/"+id+"/exec?"+query.Encode(), nil)
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = conn.CloseNow() }()
	// A refusal may come before these are written; the read below then reports it.
	_ = wsjson.Write(ctx, conn, map[string]any{"version": 1, "auth_token": token})
	_ = wsjson.Write(ctx, conn, model.ExecInput{Stdin: &model.ExecData{Data: []byte(stdin), Close: true}})
	for {
		var out model.ExecOutput
		if err := wsjson.Read(ctx, conn, &out); err != nil {
			return stdout, 0, err
		}
		if stdout += string(model.Value(out.Stdout).Data); out.Exited {
			return stdout, out.Result.ExitCode, nil
		}
	}
}

func TestExecCarriesStreamsAndTheExitCode(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.run(model.JobService, r.task("main", idle, ""))
	r.await(id, model.ClientRunning)
	stdout, code, err := r.execute(id, "", "typed ", "/bin/sh", "-c", "cat; echo $NOMAD_TASK_NAME; exit 4")
	if stdout != "typed main\n" || code != 4 || err != nil {
		t.Errorf("got %q, code %d, error %v", stdout, code, err)
	}
}

func TestRestartOfAllTasksRepeatsTheLifecycle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.run(model.JobBatch, r.task("init", "sleep 0.05; echo init >> ready", lifecycle("prestart", false))+r.task("main", politely, ""))
	want := "init\nup\n"
	for body, more := range map[string]string{`{"AllTasks":true}`: "init\nup\n", `{"TaskName":"main"}`: "up\n"} {
		r.awaitFile("ready", want)
		r.until("main to be known as running", func() bool { return r.alloc(id).Status().TaskStates["main"].State == model.TaskRunning })
		if status, reply := r.call("PUT", "allocation/"+id+"/restart", body, ""); status != http.StatusOK {
			t.Fatalf("restart: %d %s", status, reply)
		}
		want += more
	}
	r.awaitFile("ready", want)
}

func TestDynamicMetaOutlivesARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.cfg.Meta = map[string]string{"rack": "r1", "zone": "z1"} })
	if status, body := r.call("PUT", "metadata", `{"Meta":{"gpu":"yes","rack":null}}`, ""); status != http.StatusOK {
		t.Fatal(body)
	}
	changed := func() bool {
		meta := model.Value(r.seenNode).Meta
		return len(meta) == 2 && meta["gpu"] == "yes" && meta["zone"] == "z1"
	}
	r.until("the change", changed)
	r.stop()
	r.edit(func() { r.seenNode = nil })
	r.start()
	r.until("the change again", changed)
}

func TestTaskThatEndsWhileMeasuredLogsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.run(model.JobBatch, r.task("main", awaitGo+"sleep 0.1", ""))
	r.await(id, model.ClientRunning)
	r.touch("go")
	for body := "main"; strings.Contains(body, "main"); {
		var status int
		if status, body = r.call("GET", "allocation/"+id+"/stats", "", ""); status != http.StatusOK {
			t.Fatalf("stats: %d %s", status, body)
		}
	}
	r.await(id, model.ClientComplete)
	if log := r.logged(); strings.Contains(log, "[WARN]") || strings.Contains(log, "[ERROR]") {
		t.Errorf("an ordinary end was logged as trouble:\n%s", log)
	}
}

func TestValidateNamesEachMistake(t *testing.T) {
	cfg := Config{
		MinDynamicPort: 40000, Reserved: &Reserved{Cores: "3-1", ReservedPorts: "x"},
		HostNetworks: []*model.HostNetwork{{Name: "inner", CIDR: "10.0.0.0"}}, HostVolumes: []*model.HostVolume{{Name: "v", Path: "here"}},
	}
	err := cfg.Validate()
	if err == nil {
		t.Fatal("no error")
	}
	harness.Contains(t, err.Error(), "40000 to 32000", `"3-1"`, "reserved_ports", `host_network "inner"`, `host_volume "v"`)
}
