package state_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func jobAfter(id string, priority int, after ...string) *model.Job {
	task := &model.Task{Name: "t", Driver: "exec", Config: map[string]any{"command": "run"}}
	job := &model.Job{ID: id, Type: model.JobBatch, Priority: priority, TaskGroups: []*model.TaskGroup{{Name: "g", Tasks: []*model.Task{task}}}}
	for _, other := range after {
		job.After = append(job.After, &model.Dependency{JobID: other, Condition: model.AfterEnd})
	}
	return job
}

func TestExactlyTheJobsThatCloseACycleAreRefused(t *testing.T) {
	const jobs = 8
	refused := 0
	for seed := range uint64(30) {
		rng, c := rand.New(rand.NewPCG(seed, 0)), simulate.New(seed)
		edges := map[string][]string{} // of the jobs that are not stopped
		var reaches func(from []string, to string) bool
		reaches = func(from []string, to string) bool {
			return slices.ContainsFunc(from, func(id string) bool { return id == to || reaches(edges[id], to) })
		}
		for step := range 60 {
			order := rng.Perm(jobs)
			id := fmt.Sprint("j", order[0])
			if rng.IntN(5) == 0 {
				c.Do(state.StopJob{Job: model.JobKey{Namespace: model.DefaultNamespace, ID: id}})
				delete(edges, id)
				continue
			}
			var after []string
			for _, other := range order[1 : 1+rng.IntN(3)] {
				after = append(after, fmt.Sprint("j", other))
			}
			err := c.Submit(jobAfter(id, 50, after...))
			if cycle := reaches(after, id); cycle != errors.Is(err, state.ErrInvalid) || !cycle && err != nil {
				t.Fatalf("seed %d, step %d: %s after %v, among %v: %v", seed, step, id, after, edges, err)
			}
			if err != nil {
				refused++
				continue
			}
			edges[id] = after
		}
	}
	if refused == 0 {
		t.Error("no cycle was tried")
	}
}

// BenchmarkResubmitChain reports what one job costs when a chain of them is changed, or stopped and run again.
func BenchmarkResubmitChain(b *testing.B) {
	for _, stopped := range []bool{false, true} {
		for _, length := range []int{500, 5000} {
			b.Run(fmt.Sprintf("stopped=%t/%d", stopped, length), func(b *testing.B) {
				c, priority := simulate.New(1), 1
				submitAll := func() {
					priority = 1 + priority%100
					for i := range length {
						if err := c.Submit(jobAfter(fmt.Sprint("j", i+1), priority, fmt.Sprint("j", i))); err != nil {
							b.Fatal(err)
						}
					}
				}
				submitAll()
				for b.Loop() {
					for i := 0; stopped && i < length; i++ {
						c.Do(state.StopJob{Job: model.JobKey{Namespace: model.DefaultNamespace, ID: fmt.Sprint("j", i+1)}})
					}
					submitAll()
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*length), "µs/job")
			})
		}
	}
}

func TestAnEntryOfFormat1IsDecidedAsItWasThen(t *testing.T) {
	for format, refused := range map[byte]bool{1: false, state.FormatVersion: true} {
		c := simulate.New(1)
		register := func(job *model.Job) error {
			jobspec.SetDefaults(job)
			data, err := state.Encode(state.NewEntry(state.RegisterJob{Job: job}))
			if err != nil {
				t.Fatal(err)
			}
			data[0] = format
			entry, err := state.Decode(data)
			if err != nil {
				t.Fatal(err)
			}
			return c.Store.Execute(entry).Err
		}
		// In format 1 a job did not wait for a dependency that a later version added.
		if err := errors.Join(register(jobAfter("first", 50)), register(jobAfter("first", 50, "second"))); err != nil {
			t.Fatal(err)
		}
		if err := register(jobAfter("second", 50, "first")); (err != nil) != refused {
			t.Errorf("closing a cycle in format %d: %v", format, err)
		}
	}
}
