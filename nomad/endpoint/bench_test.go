package endpoint

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// discarding is a cluster that commits nothing, so that only the handler is timed.
type discarding struct{ soleServer }

func (*discarding) Commit(context.Context, state.Command) (state.Result, error) {
	return state.Result{Index: 1}, nil
}

func BenchmarkRegisterJob(b *testing.B) {
	const body = `{"Job": {"ID": "a", "Type": "batch", "Datacenters": ["dc1"], "TaskGroups": [{"Name": "g", "Count": 1, "Tasks": [
		{"Name": "t", "Driver": "raw_exec", "Config": {"command": "/bin/true"}, "Resources": {"CPU": 20, "MemoryMB": 32}}]}]}}`
	s := New(Config{Store: state.New(), Cluster: new(discarding), Region: model.DefaultRegion})
	req := httptest.NewRequest(http.MethodPut, "/v1/jobs", strings.NewReader(body))
	b.ReportAllocs()
	for b.Loop() {
		reply := httptest.NewRecorder()
		req.Body = io.NopCloser(strings.NewReader(body))
		if s.Mux.ServeHTTP(reply, req); reply.Code != http.StatusOK {
			b.Fatal(reply.Body)
		}
	}
}
