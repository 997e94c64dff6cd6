package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// member is a server with real ports, log and gossip, whose API is one write.
type member struct {
	*Cluster
	stop func()
	// afterCommit runs on the leader between a request's commit and its reply.
	afterCommit func(m *member, r *http.Request)
}

// config returns the settings of a server that keeps its data in a folder of the test.
func config(t *testing.T, name string, expect int) Config {
	autopilot := DefaultAutopilot()
	autopilot.ServerStabilizationTime = 0
	return Config{
		Name: name, Region: "global", Dir: t.TempDir(), BootstrapExpect: expect, Autopilot: autopilot,
		ElectionTimeout: 300 * time.Millisecond, RetryInterval: 100 * time.Millisecond,
	}
}

// start runs a server, on new ports unless cfg has an RPC address.
func start(t *testing.T, cfg Config, afterCommit ...func(*member, *http.Request)) *member {
	t.Helper()
	cfg.RPC = must(net.Listen("tcp", cmp.Or(cfg.RPCAdvertise, "127.0.0.1:0")))(t)
	cfg.RPCAdvertise = cfg.RPC.Addr().String()
	cfg.GossipBind = cmp.Or(cfg.GossipBind, netip.MustParseAddrPort("127.0.0.1:0"))
	cfg.GossipAdvertise = cfg.GossipBind
	cfg.Logger = hclog.New(&hclog.LoggerOptions{Name: cfg.Name, Output: logFile(t), Level: hclog.Info})
	m := &member{Cluster: must(New(cfg, state.New()))(t)}
	if len(afterCommit) > 0 {
		m.afterCommit = afterCommit[0]
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := m.Run(ctx, Hooks{Handler: m, Lead: func(ctx context.Context) { <-ctx.Done() }}); err != nil {
			t.Error(err)
		}
	})
	m.stop = func() {
		cancel()
		wg.Wait()
	}
	t.Cleanup(m.stop)
	return m
}

// logFile is shown if the test fails. Gossip may log after its shutdown, when the test's own output is closed.
func logFile(t *testing.T) *os.File {
	file := must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	t.Cleanup(func() {
		if file.Close(); t.Failed() {
			t.Logf("%s", must(os.ReadFile(file.Name()))(t))
		}
	})
	return file
}

// ServeHTTP creates the namespace that the body names, and replies with the index.
func (m *member) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.OnLeader(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, _ := io.ReadAll(r.Body)
		result, err := m.Commit(r.Context(), state.PutNamespace{Namespace: &model.Namespace{Name: string(name)}})
		if err == nil && m.afterCommit != nil {
			m.afterCommit(m, r)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, result.Index)
	}))
}

func (m *member) put(name string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	m.ServeHTTP(reply, httptest.NewRequest(http.MethodPut, "/", strings.NewReader(name)))
	return reply
}

func (m *member) mustPut(t *testing.T, name string) {
	t.Helper()
	if reply := m.put(name); reply.Code != http.StatusOK {
		t.Fatalf("writing %q through %s: %d %s", name, m.cfg.Name, reply.Code, reply.Body)
	}
}

func (m *member) has(name string) bool { return state.Namespaces.Get(m.store.Read(), name) != nil }

func (m *member) gossipAddr() string { return fmt.Sprintf("%s:%d", m.Self().Addr, m.Self().Port) }

func (m *member) voters() (n int) {
	for _, s := range m.raftServers() {
		if s.Suffrage == raft.Voter {
			n++
		}
	}
	return n
}

// form starts servers that join the first of them, and waits until all follow one leader.
func form(t *testing.T, configs []Config, afterCommit ...func(*member, *http.Request)) []*member {
	t.Helper()
	var members []*member
	for _, cfg := range configs {
		cfg.RetryJoin = nil
		for _, earlier := range members {
			cfg.RetryJoin = append(cfg.RetryJoin, earlier.gossipAddr())
		}
		members = append(members, start(t, cfg, afterCommit...))
	}
	eventually(t, "a leader", func() bool {
		return slices.ContainsFunc(members, (*member).IsLeader) &&
			!slices.ContainsFunc(members, func(m *member) bool { return !m.KnownLeader() || m.voters() != len(members) })
	})
	return members
}

func three(t *testing.T) []Config {
	return []Config{config(t, "a", 3), config(t, "b", 3), config(t, "c", 3)}
}

// roles returns the leader and the others.
func roles(t *testing.T, members []*member) (*member, []*member) {
	t.Helper()
	var i int
	eventually(t, "a leader", func() bool {
		i = slices.IndexFunc(members, (*member).IsLeader)
		return i >= 0
	})
	return members[i], slices.Delete(slices.Clone(members), i, i+1)
}

// eventually polls, since Raft and gossip announce few of their changes.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}
