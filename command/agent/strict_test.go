//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
)

// sendAsRoot sends a request with the management token, so that nothing but its form can be wrong.
func (w *walk) sendAsRoot(t *testing.T, handler http.Handler, route httpapi.Route, query, body string) *httptest.ResponseRecorder {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second) // ends a stream that was wrongly let through
	defer cancel()
	path, _ := w.request(route)
	req := httptest.NewRequestWithContext(ctx, route.Method, path+"?namespace=home&node_id="+w.ids["{node}"], strings.NewReader(body))
	if !route.Relayed || strings.Contains(route.Path, "{alloc}") {
		req.URL.RawQuery = "namespace=home"
	}
	req.URL.RawQuery += query
	req.Header.Set("X-Nomad-Token", w.rootSecret)
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, req)
	return reply
}

// snapshotRoute takes an archive, so it has no fields.
const snapshotRoute = "PUT /v1/operator/snapshot"

// probeStrictness asks a route for things that do not exist.
func (w *walk) probeStrictness(t *testing.T, handler http.Handler, route httpapi.Route) {
	name := route.Method + " " + route.Path
	refuses := func(query, body, naming string) {
		if reply := w.sendAsRoot(t, handler, route, query, body); reply.Code != http.StatusBadRequest || !strings.Contains(reply.Body.String(), naming) {
			t.Errorf("%s, given %s%s: got %d %.200s", name, query, body, reply.Code, reply.Body)
		}
	}
	refuses("&no-such-thing", "", "no-such-thing")
	refuses("&pretty=1&pretty=0", "", "pretty")
	if name != snapshotRoute {
		refuses("", `{"NoSuchThing": false}`, "NoSuchThing")
	}
}

// knownFields returns body without the fields that the route refuses. It asks with one more
// field, which sorts last and is always refused, so the handler never runs.
func (w *walk) knownFields(t *testing.T, handler http.Handler, route httpapi.Route, body string) string {
	var fields map[string]any
	if err := json.Unmarshal([]byte(body), &fields); err != nil {
		t.Fatal(err)
	}
	if route.Method+" "+route.Path == snapshotRoute {
		return body
	}
	for name, value := range fields {
		one := harness.Must(json.Marshal(map[string]any{name: value, "zzz": true}))(t)
		if !strings.Contains(w.sendAsRoot(t, handler, route, "", string(one)).Body.String(), "zzz") {
			delete(fields, name)
		}
	}
	return string(harness.Must(json.Marshal(fields))(t))
}

var paramRead = regexp.MustCompile(`\br\.(?:Param|Flag|Bool|Uint)\("([^"]+)"|\br\.URL\.Query\(\)\["([^"]+)"\]`)

// checkParamsAreRead finds a parameter that a handler reads and no route lets through, and one
// that a route lets through and no handler mentions.
func checkParamsAreRead(t *testing.T, routes []httpapi.Route) {
	var source strings.Builder
	for _, folder := range []string{"nomad", "client", "command/agent", "internal/wire/httpapi"} {
		err := filepath.WalkDir("../../"+folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := os.ReadFile(path)
			source.Write(text)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	handlers := regexp.MustCompile(`Params\([^)]*\)`).ReplaceAllString(source.String(), "")

	declared := []string{"namespace", "region", "stale", "pretty", "index", "prefix", "filter", "per_page"}
	readByPprof := []string{"seconds", "debug", "gc"}
	for _, route := range routes {
		for _, name := range route.Params {
			name = strings.TrimSuffix(name, "...")
			declared = append(declared, name)
			if !strings.Contains(handlers, `"`+name+`"`) && !slices.Contains(readByPprof, name) {
				t.Errorf("%s %s takes ?%s, which nothing reads", route.Method, route.Path, name)
			}
		}
	}
	for _, match := range paramRead.FindAllStringSubmatch(handlers, -1) {
		if name := match[1] + match[2]; !slices.Contains(declared, name) {
			t.Errorf("a handler reads ?%s, which no route declares with httpapi.Params", name)
		}
	}
}
