package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/history"
	"github.com/caravan-scheduler/nomad/nomad/keyring"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// soleServer stands in for Raft: it applies each command at once, as it would
// come back from the log, and keeps that log.
type soleServer struct {
	store *state.Store
	// elsewhere serves the other regions.
	elsewhere http.Handler
	region    string
	// alive has the identities of the agents that answer a ping.
	alive sync.Map

	mu  sync.Mutex
	log bytes.Buffer
}

func (c *soleServer) Commit(ctx context.Context, command state.Command) (state.Result, error) {
	sent := state.NewEntry(command)
	sent.Origin = state.OriginOf(ctx)
	data, err := state.Encode(sent)
	if err != nil {
		return state.Result{}, err
	}
	entry, err := state.Decode(data)
	if err != nil {
		return state.Result{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log.Write(data)
	result := c.store.Execute(entry)
	return result, result.Err
}

func (c *soleServer) Forward(w http.ResponseWriter, r *http.Request, region string, _ httpapi.Target, local http.Handler) {
	if region != "" && region != c.region {
		local = c.elsewhere
	}
	local.ServeHTTP(w, r)
}

func (c *soleServer) ToNode(w http.ResponseWriter, r *http.Request, node transport.Identity) {
	if r.URL.Path == nodeproto.PingPath {
		if _, alive := c.alive.Load(node); alive {
			w.WriteHeader(http.StatusNoContent)
		}
		return
	}
	fmt.Fprintf(w, "%s answers %s", node.ID, r.URL.Path)
}

func (c *soleServer) ServerAddrs() []string { return nil }

func (c *soleServer) LeaderAddr() string { return "" }

func (c *soleServer) Members() *model.Members { return new(model.Members) }

func (c *soleServer) CatchUp(context.Context) bool { return false }

// inProcess is a transport that calls a handler.
type inProcess struct{ http.Handler }

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	r = r.Clone(r.Context())
	r.Body = cmp.Or(r.Body, io.ReadCloser(http.NoBody))
	if r.URL.Path != nodeproto.Follow.Path {
		h.ServeHTTP(reply, r)
		return reply.Result(), nil
	}
	body, w := io.Pipe()
	live := &liveReply{PipeWriter: w, header: http.Header{}, status: make(chan int, 1)}
	stop := context.AfterFunc(r.Context(), func() { _ = w.Close() })
	go func() {
		defer stop()
		defer w.Close()
		h.ServeHTTP(live, r)
	}()
	return &http.Response{StatusCode: <-live.status, Body: body}, nil
}

// liveReply is a reply that is read while it is written.
type liveReply struct {
	*io.PipeWriter
	header http.Header
	status chan int
	begun  sync.Once
}

func (l *liveReply) Header() http.Header    { return l.header }
func (l *liveReply) Flush()                 {}
func (l *liveReply) WriteHeader(status int) { l.begun.Do(func() { l.status <- status }) }

func (l *liveReply) Write(data []byte) (int, error) {
	l.WriteHeader(http.StatusOK)
	return l.PipeWriter.Write(data)
}

// caller uses a server's API with one token. The server has a real leader, and
// runs in a synctest bubble: time is fake, and each call waits for all to settle.
type caller struct {
	*Server
	t     *testing.T
	token string
}

func start(t *testing.T, options ...func(*Config, *leader.Config)) caller {
	store := state.New()
	cluster := &soleServer{store: store}
	cfg := Config{Store: store, Cluster: cluster, Region: model.DefaultRegion}
	// The nodes of these tests send no heartbeats unless a test is about them.
	leading := leader.Config{Store: store, Commit: cluster.Commit, Heartbeats: leader.HeartbeatConfig{Grace: 1000 * time.Hour, MinTTL: time.Hour}}
	cfg.Keys = &keyring.Keyring{Dir: t.TempDir(), Store: store, Commit: cluster.Commit, Peers: func() []http.RoundTripper { return nil }}
	for _, option := range options {
		option(&cfg, &leading)
	}
	records, err := history.Open("", store)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = records.Close() })
	cfg.History = records
	cluster.region, cfg.Leader = cfg.Region, leader.New(leading)
	c := caller{Server: New(cfg), t: t}
	var wg sync.WaitGroup
	wg.Go(func() { cfg.Leader.Run(t.Context()) })
	wg.Go(func() { c.Dispatcher.Run(t.Context()) })
	t.Cleanup(wg.Wait)
	return c
}

func withACLs(cfg *Config, _ *leader.Config) { cfg.ACL.Enabled = true }

// startWithACLs returns a caller with the management token.
func startWithACLs(t *testing.T) caller {
	c := start(t, withACLs)
	return c.as(reply[model.ACLToken](c, "PUT /v1/acl/bootstrap", nil).SecretID)
}

func bubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

func (c caller) as(token string) caller {
	c.token = token
	return c
}

// granted returns a caller whose token has a policy with these rules.
func (c caller) granted(rules string) caller {
	c.t.Helper()
	name := uuid.NewString()
	c.ok("PUT /v1/acl/policy/"+name, model.ACLPolicy{Rules: rules})
	return c.as(reply[model.ACLToken](c, "PUT /v1/acl/token", model.ACLToken{Type: model.ClientToken, Policies: []string{name}}).SecretID)
}

// send makes a request, such as "GET /v1/jobs". A body is JSON text, or a value to encode.
func (c caller) send(line string, body any) *httptest.ResponseRecorder {
	text, isText := body.(string)
	if !isText && body != nil {
		data, _ := json.Marshal(body)
		text = string(data)
	}
	method, target, _ := strings.Cut(line, " ")
	req, recorded := httptest.NewRequest(method, target, strings.NewReader(text)), httptest.NewRecorder()
	req.Header.Set("X-Nomad-Token", c.token)
	c.Mux.ServeHTTP(recorded, req)
	return recorded
}

func (c caller) expect(line string, body any, status int, text string) string {
	c.t.Helper()
	got := c.send(line, body)
	if got.Code != status || !strings.Contains(got.Body.String(), text) {
		c.t.Fatalf("%s: got %d %.600s, want %d %q", line, got.Code, got.Body, status, text)
	}
	c.pass(0)
	return got.Body.String()
}

func (c caller) ok(line string, body any) string {
	c.t.Helper()
	return c.expect(line, body, http.StatusOK, "")
}

// pass lets fake time go by, and then enough more for the leader's steps to see the result.
func (caller) pass(d time.Duration) {
	time.Sleep(d + 250*time.Millisecond)
	synctest.Wait()
}

func reply[T any](c caller, line string, body any) (v T) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.ok(line, body)), &v); err != nil {
		c.t.Fatalf("%s: %v", line, err)
	}
	return v
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// parse returns a job with one group, "app", and one task, "main". The blocks hold extra HCL.
func parse(t *testing.T, id, job, group string) model.JobRegisterRequest {
	t.Helper()
	parsed, err := jobspec.Parse(jobspec.Source{Text: fmt.Appendf(nil, `job %q {
  %s
  group "app" {
    %s
    task "main" {
      driver = "raw_exec"
      config { command = "true" }
      identity { env = true }
    }
  }
}`, id, job, group)})
	if err != nil {
		t.Fatal(err)
	}
	return model.JobRegisterRequest{Job: parsed}
}

func (c caller) run(id, job, group string) {
	c.t.Helper()
	c.ok("PUT /v1/jobs", parse(c.t, id, job, group))
}

// allocs returns the allocations of a job, in any namespace, that meet a filter.
func (c caller) allocs(job, filter string) []*model.AllocListStub {
	c.t.Helper()
	return reply[[]*model.AllocListStub](c, "GET /v1/allocations?namespace=*&filter="+url.QueryEscape(fmt.Sprintf("JobID == %q and %s", job, filter)), nil)
}

const live = `DesiredStatus == run and (ClientStatus == pending or ClientStatus == running)`

// node is a node that does only what a test tells it to.
type node struct {
	*nodeproto.Client
	caller caller
	id     string
}

func describeNode(id string) *model.Node {
	return &model.Node{
		ID: id, Name: id, Datacenter: "dc1", Attributes: map[string]string{"driver.raw_exec": "1"},
		Drivers: map[string]*model.DriverInfo{"raw_exec": {Detected: true, Healthy: true}},
		NodeResources: model.NodeResources{
			CPU: model.NodeCPU{Shares: 8000}, Memory: model.NodeMemory{MemoryMB: 8000}, Disk: model.NodeDisk{DiskMB: 100_000},
			NodeNetworks:   []*model.NodeNetwork{{Mode: "host", Addresses: []model.NodeAddress{{Family: "ipv4", Alias: model.DefaultHostNetwork, Address: "127.0.0.1"}}}},
			MinDynamicPort: 20000, MaxDynamicPort: 32000,
		},
	}
}

func (c caller) join(id string) node {
	c.t.Helper()
	n := c.agent(id, "first")
	ask(n, nodeproto.Register, nodeproto.Registration{Node: *describeNode(id)})
	return n
}

// agent returns one run of a node's agent, which has yet to register.
func (c caller) agent(id, session string) node {
	return node{nodeproto.NewClient(inProcess{c.Nodes}, nodeproto.Caller{NodeID: id, Secret: "secret-of-" + id, Session: session}), c, id}
}

// open opens a stream with an inventory, and returns it with its full set.
func (n node) open(has ...*inventory.Alloc) (*nodeproto.Stream, *nodeproto.Assignments) {
	t := n.caller.t
	t.Helper()
	stream, err := n.OpenStream(t.Context(), func(bool) (*nodeproto.Inventory, error) {
		return &nodeproto.Inventory{Allocs: has, Seen: n.caller.Store.Read().Index()}, nil
	})
	if err != nil {
		t.Fatalf("opening a stream: %v", err)
	}
	full := n.next(stream)
	n.caller.pass(0)
	return stream, full
}

func (n node) next(stream *nodeproto.Stream) *nodeproto.Assignments {
	n.caller.t.Helper()
	message, err := stream.Next()
	if err != nil {
		n.caller.t.Fatalf("reading a stream: %v", err)
	}
	return message
}

func ask[In, Out any](n node, route nodeproto.Route[In, Out], in In) *Out {
	n.caller.t.Helper()
	out, err := route.Call(n.caller.t.Context(), n.Client, &in)
	if err != nil {
		n.caller.t.Fatalf("%s: %v", route.Path, err)
	}
	n.caller.pass(0)
	return out
}

// report gives a status to the node's allocations that pick chooses. Running ones are healthy.
func (n node) report(status model.ClientStatus, pick func(*model.Allocation) bool) {
	n.caller.t.Helper()
	var updates []*inventory.AllocUpdate
	for a := range state.AllocsOfNode(n.caller.Store.Read(), n.id) {
		if !a.Ended() && pick(a) {
			updates = append(updates, &inventory.AllocUpdate{
				ID: a.ID, ClientStatus: status, Interrupted: !a.Live(), DeploymentID: a.DeploymentID, Healthy: new(status != model.ClientFailed),
			})
		}
	}
	ask(n, nodeproto.UpdateAllocs, nodeproto.AllocUpdates{Updates: updates})
}

func (n node) startAll() { n.report(model.ClientRunning, (*model.Allocation).Live) }
func (n node) stopAll()  { n.report(model.ClientComplete, (*model.Allocation).Stopping) }

func (n node) finish(job string) {
	n.report(model.ClientComplete, func(a *model.Allocation) bool { return strings.HasPrefix(a.JobID, job) })
}
