package debug

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

const (
	// patience is how long an agent that hangs can hold up a capture.
	patience = 30 * time.Second
	// maxExplained bounds the questions put to the scheduler, which stops to answer each.
	// The workloads and evaluations of the other jobs give their reasons more briefly.
	maxExplained = 500
)

// session is one capture.
type session struct {
	options
	*bundle
	api    *api.Client
	agents []agent
}

var (
	clusterFiles = map[string]api.Route{
		"agent-self.json": api.V1("agent", "self"),
		"members.json":    api.V1("agent", "members"),
		"namespaces.json": api.V1("namespaces"),
		"regions.json":    api.V1("regions"),
		"node-pools.json": api.V1("node", "pools"),
		"queue-set.json":  api.V1("queue-set"),
	}
	intervalFiles = map[string]api.Route{
		"allocations.json":               api.V1("allocations"),
		"deployments.json":               api.V1("deployments"),
		"evaluations.json":               api.V1("evaluations"),
		"jobs.json":                      api.V1("jobs"),
		"metrics.json":                   api.V1("metrics"),
		"nodes.json":                     api.V1("nodes"),
		"operator-autopilot-health.json": api.V1("operator", "autopilot", "health"),
		"operator-raft.json":             api.V1("operator", "raft", "configuration"),
		"operator-scheduler.json":        api.V1("operator", "scheduler", "configuration"),
		"queues.json":                    api.V1("queues", "status"),
		"workloads.json":                 api.V1("workloads"),
	}
)

// capture fills the bundle. Streams end on time; a round that has begun is finished.
func (s *session) capture(ctx context.Context) {
	window, cancel := context.WithTimeout(ctx, s.duration)
	defer cancel()
	var wg sync.WaitGroup
	rounds := func(interval time.Duration) int { return int((s.duration + interval - 1) / interval) }
	every := func(interval time.Duration, do func(round int)) {
		wg.Go(func() {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for round := range rounds(interval) {
				do(round)
				select {
				case <-ticker.C:
				case <-window.Done():
					return
				}
			}
		})
	}
	wg.Go(func() { s.saveAll(ctx, "cluster", clusterFiles) })
	wg.Go(func() { s.askIntegrations(ctx) })
	every(s.interval, func(round int) {
		s.progress("Capturing the state, %d of %d", round+1, rounds(s.interval))
		dir := fmt.Sprintf("interval/%04d", round)
		s.saveAll(ctx, dir, intervalFiles)
		s.explainWaiting(ctx, dir)
		if ctx.Err() != nil && round > 0 {
			// Its lists were cut short, and would pass for the latest state.
			s.note(dir, os.RemoveAll(filepath.Join(s.dir, dir)))
		}
	})
	for _, a := range s.agents {
		wg.Go(func() { s.followLog(window, a) })
	}
	every(s.pprofInterval, func(round int) { s.profileAll(ctx, round) })
	if s.topics != "none" {
		wg.Go(func() { s.followEvents(window) })
	}
	wg.Wait()
}

func (s *session) download(ctx context.Context, route api.Route, keep func(io.Reader) error) error {
	body, err := s.api.Open(ctx, route)
	if err != nil {
		return err
	}
	defer body.Close()
	return keep(body)
}

// save writes a reply to a file, whose extension says what it is.
func (s *session) save(ctx context.Context, name string, route api.Route) error {
	err := s.download(ctx, route, func(body io.Reader) error {
		switch path.Ext(name) {
		case ".json":
			return s.copyJSON(name, body)
		case ".txt":
			return s.writeText(name, body)
		}
		return s.write(name, func(w io.Writer) error {
			_, err := io.Copy(w, body)
			return err
		})
	})
	if reply, ok := errors.AsType[*api.Error](err); ok && reply.StatusCode == http.StatusTooManyRequests {
		return s.copyJSON(name, strings.NewReader(reply.Message)) // autopilot's way of saying "unhealthy"
	}
	return err
}

func (s *session) saveAll(ctx context.Context, dir string, files map[string]api.Route) {
	var wg sync.WaitGroup
	for name, route := range files {
		try := func(stale bool) error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			return s.save(ctx, path.Join(dir, name), route.With("stale", stale))
		}
		wg.Go(func() {
			err := try(s.stale)
			if err != nil && !s.stale && !errors.Is(err, api.ErrPermission) && try(true) == nil {
				s.note("the leader's answers, so some state may be stale", err)
			} else {
				s.note(name, err)
			}
		})
	}
	wg.Wait()
}

// explainWaiting records why jobs wait, the most urgent first.
func (s *session) explainWaiting(ctx context.Context, dir string) {
	waiting := slices.DeleteFunc(load[[]*model.JobListStub](s.bundle, dir+"/jobs.json"), func(job *model.JobListStub) bool {
		return job.Status != model.JobPending && queued(job) == 0
	})
	slices.SortFunc(waiting, func(a, b *model.JobListStub) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.CreateIndex, b.CreateIndex))
	})
	if len(waiting) > maxExplained {
		s.note("waiting.json", fmt.Errorf("it explains only the first %d jobs; see workloads.json and evaluations.json", maxExplained))
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.note("waiting.json", s.writeList(dir+"/waiting.json", func(add func(any) error) error {
		for _, job := range waiting[:min(len(waiting), maxExplained)] {
			why, err := s.api.InNamespace(job.Namespace).Why(job.ID).Get(ctx)
			if err == nil && why.Waiting {
				err = add(why)
			}
			if err != nil && !errors.Is(err, api.ErrNotFound) {
				return err
			}
		}
		return nil
	}))
}

// queued counts the members of a job that have no node.
func queued(job *model.JobListStub) (members int) {
	for _, g := range model.Value(job.JobSummary).Summary {
		members += g.Queued
	}
	return members
}

func (s *session) followEvents(ctx context.Context) {
	subscription := api.Subscription{Index: s.eventIndex}
	if s.topics != "all" {
		subscription.Topics = list(s.topics)
	}
	s.note("eventstream.json", s.writeList("cluster/eventstream.json", func(add func(any) error) error {
		for line, err := range s.api.Events(ctx, subscription) {
			if ctx.Err() != nil {
				break
			} else if err != nil {
				return err
			} else if err := add(line); err != nil {
				return err
			}
		}
		return nil
	}))
}
