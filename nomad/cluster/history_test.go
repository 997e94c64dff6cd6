package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/jobspec"
	usage "github.com/caravan-scheduler/nomad/nomad/history"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// runAndForget runs a job to its end and purges it, so that only the history knows of it.
func (m *member) runAndForget(t *testing.T, id string) {
	t.Helper()
	commit := func(command state.Command) { must(m.Commit(t.Context(), command))(t) }
	job := &model.Job{ID: id, Type: model.JobService, TaskGroups: []*model.TaskGroup{
		{Name: "g", Tasks: []*model.Task{{Name: "t", Driver: "raw_exec", Config: map[string]any{"command": "true"}}}},
	}}
	jobspec.SetDefaults(job)
	commit(state.RegisterNode{Node: simulate.NewNode("n1", 4000, 4096)})
	commit(state.RegisterJob{Job: job})
	cycle, _ := leader.NewPlanner(m.store, fmt.Appendf(nil, "%16.16s", id)).Cycle(time.Now())
	commit(state.ApplyPlan{Plan: cycle.Plan})
	a := slices.Collect(state.AllocsOfJob(m.store.Read(), job.Key()))[0]
	for _, status := range []model.ClientStatus{model.ClientRunning, model.ClientComplete} {
		commit(state.UpdateAllocs{NodeID: a.NodeID, Updates: []*inventory.AllocUpdate{{ID: a.ID, ClientStatus: status}}})
	}
	commit(state.StopJob{Job: job.Key(), Purge: true})
	commit(state.Collect{Allocs: []string{a.ID}})
}

func (m *member) awaitHistory(t *testing.T, jobs ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s to have the records of %v", m.cfg.Name, jobs), func() bool {
		q := usage.Query{Now: time.Now()}
		var found []string
		for _, r := range must(m.History.Records(t.Context(), q, 100, ""))(t).Records {
			found = append(found, r.JobID)
		}
		return slices.Equal(found, jobs) && must(m.History.Report(t.Context(), q, nil))(t).Total.Runs == len(jobs)
	})
}

func TestANewServerIsSentTheHistory(t *testing.T) {
	t.Parallel()
	cfg := config(t, "old", 1)
	cfg.TrailingLogs = 1
	old := form(t, []Config{cfg})[0]
	old.runAndForget(t, "trimmed")
	must(0, old.raft.Snapshot().Error())(t)
	old.runAndForget(t, "logged") // both in the history that is sent, and in the entries after its snapshot

	replacement := start(t, config(t, "new", 0))
	must(replacement.Join([]string{old.gossipAddr()}))(t)
	replacement.awaitHistory(t, "trimmed", "logged")
	eventually(t, "two voters", func() bool { return replacement.voters() == 2 })
	old.stop()
	replacement.stop()

	// It goes on alone, from the snapshot that it was sent, and later from one of its own.
	peers := fmt.Sprintf(`[{"id": %q, "address": "127.0.0.1:1"}]`, replacement.id)
	must(0, os.WriteFile(filepath.Join(replacement.cfg.Dir, "raft", "peers.json"), []byte(peers), 0o600))(t)
	alone := config(t, "new", 1)
	alone.Dir = replacement.cfg.Dir
	recovered := form(t, []Config{alone})[0]
	recovered.runAndForget(t, "afterwards")
	recovered.stop()
	form(t, []Config{alone})[0].awaitHistory(t, "trimmed", "logged", "afterwards")
}

func TestABackupBringsItsHistoryToAFreshCluster(t *testing.T) {
	t.Parallel()
	source := form(t, []Config{config(t, "source", 1)})[0]
	source.runAndForget(t, "saved")
	var backup bytes.Buffer
	must(source.Save(&backup))(t)

	members := form(t, three(t))
	first, _ := roles(t, members)
	first.runAndForget(t, "replaced")
	must(0, first.Restore(t.Context(), &backup, func(state.ReadTx) error { return nil }))(t)
	for _, m := range members {
		m.awaitHistory(t, "saved")
	}
}

func TestAServerWhoseHistoryIsLostIsRefused(t *testing.T) {
	t.Parallel()
	first := config(t, "alone", 1)
	path, marker := filepath.Join(first.Dir, "history.db"), filepath.Join(first.Dir, lossMarker)
	again := func() Config {
		cfg := config(t, "alone", 1)
		cfg.Dir = first.Dir
		return cfg
	}
	runAndStop := func(cfg Config, job string, want ...string) (history []byte) {
		m := form(t, []Config{cfg})[0]
		m.runAndForget(t, job)
		m.awaitHistory(t, want...)
		must(0, m.raft.Snapshot().Error())(t)
		m.stop()
		return must(os.ReadFile(path))(t)
	}
	wantRefusal := func(what string) {
		for range 2 { // a refusal must not prepare an empty start
			cfg := again()
			cfg.RPC = must(net.Listen("tcp", "127.0.0.1:0"))(t)
			cfg.RPCAdvertise, cfg.Logger = cfg.RPC.Addr().String(), hclog.NewNullLogger()
			started, err := New(cfg, state.New())
			if err == nil {
				started.Close()
			}
			if !errors.Is(err, usage.ErrIncomplete) || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), marker) {
				t.Fatalf("with %s: got %v", what, err)
			}
		}
	}
	older := runAndStop(first, "one", "one")
	whole := runAndStop(again(), "two", "one", "two")

	must(0, os.WriteFile(path, older, 0o600))(t)
	wantRefusal("an older copy")
	must(0, os.Remove(path))(t)
	wantRefusal("no file")
	must(0, os.WriteFile(path, whole, 0o600))(t)
	runAndStop(again(), "three", "one", "two", "three")

	must(0, os.Remove(path))(t)
	must(0, os.WriteFile(marker, nil, 0o600))(t)
	runAndStop(again(), "four", "four")
	must(0, os.Remove(path))(t)
	wantRefusal("a second loss")
}
