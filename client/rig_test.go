//go:build linux

package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// rig is a real client with real processes, and a server that does only as the test says.
type rig struct {
	*Client
	t      *testing.T
	cfg    Config
	acl    bool
	vaults map[string]*vault.Client
	dir    string
	stop   func()
	mux    *http.ServeMux

	mu       sync.Mutex
	moved    chan struct{} // closed and replaced at every change
	index    uint64
	offline  bool
	ttl      time.Duration
	sent     map[string]*model.Allocation
	statuses map[string]*inventory.AllocUpdate
	listed   map[string]*model.ServiceRegistration
	seenNode *model.Node
	log      bytes.Buffer

	inventories int
}

func newRig(t *testing.T, adjust ...func(*rig)) *rig {
	r := &rig{
		t: t, dir: t.TempDir(), mux: http.NewServeMux(), moved: make(chan struct{}), index: 1, ttl: time.Minute,
		cfg:  Config{NetworkInterface: "lo", GCMaxAllocs: 1000, Options: map[string]string{"driver.allowlist": "raw_exec"}},
		sent: map[string]*model.Allocation{}, statuses: map[string]*inventory.AllocUpdate{}, listed: map[string]*model.ServiceRegistration{},
	}
	for _, f := range adjust {
		f(r)
	}
	r.serveNodeRoutes()
	r.start()
	t.Cleanup(func() {
		r.killAll()
		r.stop()
		if t.Failed() {
			t.Log(r.logged())
		}
	})
	return r
}

func serve[In, Out any](r *rig, route nodeproto.Route[In, Out], handle func(*In) (out *Out, ready bool)) {
	r.mux.HandleFunc(route.Pattern(), func(w http.ResponseWriter, req *http.Request) {
		in := new(In)
		if err := json.NewDecoder(req.Body).Decode(in); err != nil {
			r.t.Error(err)
		}
		for req.Context().Err() == nil {
			r.mu.Lock()
			out, ready := handle(in)
			moved, offline := r.moved, r.offline
			var data bytes.Buffer
			_ = json.NewEncoder(&data).Encode(out)
			r.mu.Unlock()
			if ready && !offline {
				_, _ = data.WriteTo(w)
				return
			}
			select {
			case <-moved:
			case <-req.Context().Done():
			}
		}
	})
}

func (r *rig) serveNodeRoutes() {
	serve(r, nodeproto.Register, func(in *nodeproto.Registration) (*nodeproto.Lease, bool) {
		r.seenNode = &in.Node
		return &nodeproto.Lease{TTL: r.ttl, Index: r.index, ClusterID: "the-cluster"}, true
	})
	serve(r, nodeproto.Heartbeat, func(*struct{}) (*nodeproto.Lease, bool) { return &nodeproto.Lease{TTL: r.ttl, Index: r.index}, true })
	serve(r, nodeproto.Reconcile, func(*nodeproto.Inventory) (*nodeproto.InventoryReply, bool) {
		r.inventories++
		return &nodeproto.InventoryReply{Index: r.index}, true
	})
	serve(r, nodeproto.UpdateAllocs, func(in *nodeproto.AllocUpdates) (*struct{}, bool) {
		for _, update := range in.Updates {
			r.statuses[update.ID] = update
		}
		return nil, true
	})
	serve(r, nodeproto.UpdateServices, func(in *nodeproto.ServiceUpdates) (*struct{}, bool) {
		for _, service := range in.Register {
			r.listed[service.ID] = service
		}
		for _, id := range in.Deregister {
			delete(r.listed, id)
		}
		return nil, true
	})
	serve(r, nodeproto.ResolveToken, func(in *nodeproto.TokenRequest) (*acl.ACL, bool) {
		rules, _ := acl.Parse(in.Secret) // here a token is its own policy
		return &acl.ACL{Accessor: "tester", Rules: rules}, true
	})
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	r.mu.Lock()
	offline := r.offline
	r.mu.Unlock()
	if offline {
		return nil, errors.New("no route to the server")
	}
	if req.URL.Path == nodeproto.Follow.Path {
		body, w := io.Pipe()
		go func() { w.CloseWithError(r.stream(req.Context(), w)) }()
		return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
	}
	w := httptest.NewRecorder()
	r.mux.ServeHTTP(w, req)
	return w.Result(), req.Context().Err()
}

// stream sends the node all that is in sent, and then each change.
func (r *rig) stream(ctx context.Context, w io.Writer) error {
	out, told := nodeproto.StreamWriter{W: w}, map[string]uint64{}
	for full := true; ; full = false {
		r.mu.Lock()
		message, moved, offline := nodeproto.Assignments{Index: r.index, Full: full}, r.moved, r.offline
		for id, a := range r.sent {
			if told[id] != a.AllocModifyIndex {
				message.Allocs = append(message.Allocs, new(*a))
				told[id] = a.AllocModifyIndex
			}
		}
		for id := range told {
			if r.sent[id] == nil {
				message.Collected = append(message.Collected, id)
				delete(told, id)
			}
		}
		r.mu.Unlock()
		if offline {
			return errors.New("the connection is lost")
		}
		if err := out.Send(message); err != nil {
			return err
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) start() {
	r.t.Helper()
	r.Client = harness.Must(New(r.cfg, Agent{
		Name: "node", Datacenter: "dc1", DataDir: r.dir, ACLEnabled: r.acl, Transport: r, Vaults: r.vaults,
		Plugins: []drivers.Plugin{{Name: "raw_exec", Config: map[string]any{"enabled": true}}},
		Logger:  hclog.New(&hclog.LoggerOptions{Output: r}),
	}))(r.t)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	r.stop = func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Error(err)
		}
	}
}

// edit changes the server's state.
func (r *rig) edit(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index++
	f()
	close(r.moved)
	r.moved = make(chan struct{})
}

func (r *rig) modify(id string, f func(*model.Allocation)) {
	r.edit(func() {
		f(r.sent[id])
		r.sent[id].AllocModifyIndex = r.index
	})
}

func (r *rig) tellToStop(id string) {
	r.modify(id, func(a *model.Allocation) { a.DesiredStatus = model.DesiredStop })
}

// task returns the HCL of a task that runs a script in the rig's own folder.
func (r *rig) task(name, script, extra string) string {
	return fmt.Sprintf("task %q {\ndriver = \"raw_exec\"\nconfig {\ncommand = \"/bin/sh\"\nargs = [\"-c\", %q]\n}\n%s\n}\n",
		name, "cd "+r.dir+"; "+script, extra)
}

// parse makes a job of one group. It is not restarted unless the group says so.
func (r *rig) parse(kind model.JobType, group string) *model.Job {
	r.t.Helper()
	if !strings.Contains(group, "attempts") {
		group += "\nrestart {\nattempts = 0\nmode = \"fail\"\n}"
	}
	text := fmt.Sprintf("job \"j\" {\ntype = %q\ngroup \"g\" {\n%s\n}\n}", kind, group)
	job := harness.Must(jobspec.Parse(jobspec.Source{Path: "j.hcl", Text: []byte(text)}))(r.t)
	jobspec.SetDefaults(job)
	return job
}

// place sends the node an allocation, and returns its ID.
func (r *rig) place(job *model.Job, adjust ...func(*model.Allocation)) string {
	alloc := &model.Allocation{
		ID: uuid.NewString(), Namespace: job.Namespace, JobID: job.ID, TaskGroup: "g", Name: "j.g[0]", Job: job,
		DesiredStatus: model.DesiredRun, ClientStatus: model.ClientPending, AllocatedResources: &model.AllocatedResources{},
	}
	for _, f := range adjust {
		f(alloc)
	}
	r.edit(func() { alloc.SpecIndex, alloc.AllocModifyIndex, r.sent[alloc.ID] = r.index, r.index, alloc })
	return alloc.ID
}

func (r *rig) run(kind model.JobType, group string, adjust ...func(*model.Allocation)) string {
	r.t.Helper()
	return r.place(r.parse(kind, group), adjust...)
}

// until waits for something to hold of the server's state.
func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	harness.Eventually(r.t, what, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if holds() {
			return nil
		}
		statuses, _ := json.Marshal(r.statuses)
		return fmt.Errorf("the server has %.4000s", statuses)
	})
}

func (r *rig) await(id string, status model.ClientStatus) (update *inventory.AllocUpdate) {
	r.t.Helper()
	r.until(string(status), func() bool {
		update = r.statuses[id]
		return update != nil && update.ClientStatus == status
	})
	return update
}

func (r *rig) awaitFile(name, want string) {
	r.t.Helper()
	harness.Eventually(r.t, name, func() error {
		if got, _ := os.ReadFile(filepath.Join(r.dir, name)); string(got) != want {
			return fmt.Errorf("it holds %q, want %q", got, want)
		}
		return nil
	})
}

func (r *rig) touch(name string) {
	if err := os.WriteFile(filepath.Join(r.dir, name), nil, 0o644); err != nil {
		r.t.Fatal(err)
	}
}

// call makes a request of the node's own routes.
func (r *rig) call(method, path, body, token string) (int, string) {
	req, w := httptest.NewRequest(method, "/v1/client/"+path, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("X-Nomad-Token", token)
	r.Handler().ServeHTTP(w, req)
	text, _ := io.ReadAll(w.Body)
	return w.Code, string(text)
}

func eventOf(t *testing.T, update *inventory.AllocUpdate, task string, kind model.TaskEventType) *model.TaskEvent {
	t.Helper()
	events := update.TaskStates[task].Events
	i := slices.IndexFunc(events, func(e *model.TaskEvent) bool { return e.Type == kind })
	if i < 0 {
		text, _ := json.Marshal(events)
		t.Fatalf("task %s has no %q event: %s", task, kind, text)
	}
	return events[i]
}

const (
	idle    = "exec sleep 600"
	awaitGo = "until [ -e go ]; do sleep 0.02; done; "
	// politely runs until it is told to stop, and then exits with 0.
	politely = "trap 'echo $NOMAD_TASK_NAME >> stopped; exit 0' INT TERM; echo up >> ready; while :; do sleep 0.02; done"
)

func lifecycle(hook string, sidecar bool) string {
	return fmt.Sprintf("lifecycle {\nhook = %q\nsidecar = %t\n}", hook, sidecar)
}
