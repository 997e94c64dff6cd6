package debug

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// agent is a server or a client whose logs and profiles are captured.
type agent struct {
	kind, name string
}

const server, client = "Server", "Client"

func (a agent) String() string { return strings.ToLower(a.kind) + " " + a.name }

// file returns a path in the agent's folder. Its name comes from the cluster, and so cannot be trusted to be one.
func (a agent) file(format string, args ...any) string {
	folder := url.PathEscape(a.name)
	if strings.Trim(folder, ".") == "" {
		folder = "_" + folder
	}
	return path.Join(strings.ToLower(a.kind), folder, fmt.Sprintf(format, args...))
}

func (a agent) route(segments ...string) api.Route {
	if a.kind == server {
		return api.V1(segments...).With("server_id", a.name)
	}
	return api.V1(segments...).With("node_id", a.name)
}

// findAgents fails if there is no agent to ask, or a name matches nothing.
func (s *session) findAgents(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	members, err := s.api.Members().Get(ctx)
	if _, answered := errors.AsType[*api.Error](err); err != nil && !answered {
		return err
	} else if err != nil {
		s.note("the list of servers", err)
	} else if err := s.pickServers(ctx, members); err != nil {
		return err
	}
	nodes, err := s.api.Nodes().Stale().Get(ctx)
	if err != nil {
		s.note("the list of nodes", err)
		return nil
	}
	return s.pickNodes(nodes)
}

func (s *session) add(a agent) {
	if !slices.Contains(s.agents, a) {
		s.agents = append(s.agents, a)
	}
}

func (s *session) pickServers(ctx context.Context, members *model.Members) error {
	for _, wanted := range list(s.servers) {
		if wanted == "leader" {
			raft, err := s.api.RaftConfiguration().Stale().Get(ctx)
			for _, peer := range model.Value(raft).Servers {
				if peer.Leader {
					wanted = peer.Node
				}
			}
			if err != nil || wanted == "leader" {
				s.add(agent{server, wanted}) // servers know the word too
				continue
			}
		}
		found := false
		for _, m := range members.Members {
			named := m.Name == wanted || m.Name == wanted+"."+members.ServerRegion
			if m.Tags["region"] == members.ServerRegion && (named || wanted == "all" && m.Status != "left") {
				found = true
				s.add(agent{server, m.Name})
			}
		}
		if !found {
			return fmt.Errorf(`region %q has no server %q; "nomad server members" lists them`, members.ServerRegion, wanted)
		}
	}
	return nil
}

func (s *session) pickNodes(nodes []*model.NodeListStub) error {
	prefixes := list(s.nodes)
	var ready, others []agent // a sample starts with those that can answer
	for i, prefix := range prefixes {
		if prefix == "all" {
			prefixes[i] = ""
		} else if !slices.ContainsFunc(nodes, func(n *model.NodeListStub) bool { return strings.HasPrefix(n.ID, prefix) }) {
			return fmt.Errorf("no node's ID starts with %q", prefix)
		}
	}
	for _, n := range nodes {
		switch {
		case s.nodeClass != "" && n.NodeClass != s.nodeClass:
		case !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(n.ID, prefix) }):
		case n.Status == model.NodeReady:
			ready = append(ready, agent{client, n.ID})
		default:
			others = append(others, agent{client, n.ID})
		}
	}
	picked := append(ready, others...)
	if len(picked) == 0 && s.nodeClass != "" {
		return fmt.Errorf("none of the nodes has the class %q", s.nodeClass)
	} else if s.maxNodes > 0 && len(picked) > s.maxNodes {
		s.call.Notef("Taking %d of %d nodes; -max-nodes changes that.", s.maxNodes, len(picked))
		picked = picked[:s.maxNodes]
	}
	s.agents = append(s.agents, picked...)
	return nil
}

// followLog captures an agent's log until ctx ends.
func (s *session) followLog(ctx context.Context, a agent) {
	err := s.download(ctx, a.route("agent", "monitor").With("log_level", s.logLevel).With("plain", true), func(body io.Reader) error {
		return s.writeText(a.file("monitor.log"), body)
	})
	if ctx.Err() == nil {
		s.note(a.String(), cmp.Or(err, errors.New("its log ended before the capture did")))
	}
}

// profileAll takes servers and then clients, since one process can be both and has one CPU profiler.
func (s *session) profileAll(ctx context.Context, round int) {
	for _, kind := range []string{server, client} {
		var wg sync.WaitGroup
		for _, a := range s.agents {
			if a.kind == kind {
				wg.Go(func() { s.profile(ctx, a, round) })
			}
		}
		wg.Wait()
	}
}

// profile captures one round of an agent's profiles and metrics.
func (s *session) profile(ctx context.Context, a agent, round int) {
	seconds := max(1, int(min(s.pprofDuration, s.duration).Seconds()))
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(seconds)*time.Second)
	defer cancel()
	pprof := func(name string) api.Route { return a.route("agent", "pprof", name) }
	files := map[string]api.Route{
		"metrics_%04d.json":         a.route("metrics"),
		"profile_%04d.prof":         pprof("profile").With("seconds", seconds),
		"trace_%04d.prof":           pprof("trace").With("seconds", seconds),
		"goroutine_%04d.prof":       pprof("goroutine"),
		"heap_%04d.prof":            pprof("heap"),
		"allocs_%04d.prof":          pprof("allocs"),
		"threadcreate_%04d.prof":    pprof("threadcreate"),
		"goroutine-debug1_%04d.txt": pprof("goroutine").With("debug", 1),
		"goroutine-debug2_%04d.txt": pprof("goroutine").With("debug", 2),
	}
	var wg sync.WaitGroup
	get := func(name string, route api.Route) {
		wg.Go(func() { s.note(a.String(), s.save(ctx, name, route)) })
	}
	wg.Go(func() { s.note(a.String(), s.saveIntegrations(ctx, a, round)) })
	if round == 0 {
		get(a.file("agent-host.json"), a.route("agent", "host"))
	}
	for name, route := range files {
		get(a.file(name, round), route)
	}
	wg.Wait()
}
