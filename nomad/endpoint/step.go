package endpoint

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// stepRoutes keep the record of a job's steps. Their processes are exec sessions, and need the same rights.
func (s *Server) stepRoutes() {
	const enter = acl.AllocExec | acl.OwnJobs | acl.PerObject
	httpapi.HandleJSON(s.Mux, "PUT /v1/allocation/{alloc}/steps", enter, s.startStep)
	httpapi.Handle(s.Mux, "PUT /v1/allocation/{alloc}/step/{step}/attend", enter, s.attendStep, httpapi.Params("resumable"))
	httpapi.HandleJSON(s.Mux, "PUT /v1/allocation/{alloc}/step/{step}/end", enter, s.endStep)
}

// maxStepMembers is the size of the largest cluster.
const maxStepMembers = 10_000

func (s *Server) startStep(r *request, in *model.StepRequest) (*model.Step, error) {
	a, err := findAlloc(r, s.Store.Read())
	if err := cmp.Or(err, checkStep(in)); err != nil {
		return nil, err
	}
	result, err := s.commit(r, state.StartStep{AllocID: a.ID, Request: *in})
	if err != nil {
		return nil, err
	}
	_, step, err := findStep(r, s.Store.Read(), result.Value)
	return step, err
}

func checkStep(in *model.StepRequest) error {
	members := slices.Compact(slices.Sorted(slices.Values(in.AllocIDs)))
	switch {
	case len(in.Name) > model.MaxStepName:
		return httpapi.BadRequest("a step's name has at most %d bytes", model.MaxStepName)
	case len(members) == 0 || len(members) > maxStepMembers || len(members) < len(in.AllocIDs):
		return httpapi.BadRequest("AllocIDs must name from 1 to %d members, each once", maxStepMembers)
	case in.Processes < len(members) || in.CPUs < 0:
		return httpapi.BadRequest("a step needs a process for each of its members, and CPUs cannot be negative")
	}
	for id, claim := range in.Claims {
		_, isMember := slices.BinarySearch(members, id)
		if !isMember || claim.CPUs < 0 || claim.CPUs > in.MemberCPUs || len(claim.Devices) > model.MaxClaimedDevices {
			return httpapi.BadRequest("a claim is on one of AllocIDs, for at most MemberCPUs and %d devices", model.MaxClaimedDevices)
		}
	}
	return nil
}

func findStep(r *request, tx state.ReadTx, text string) (*model.Allocation, *model.Step, error) {
	a, err := findAlloc(r, tx)
	if err != nil {
		return nil, nil, err
	}
	number, err := strconv.Atoi(text)
	if err != nil || a.Step(number) == nil {
		return nil, nil, httpapi.NotFound("step")
	}
	return a, a.Step(number), nil
}

func (s *Server) endStep(r *request, in *model.StepEnd) (nothing, error) {
	a, step, err := findStep(r, s.Store.Read(), r.PathValue("step"))
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]model.RunOutcome{model.RunSucceeded, model.RunFailed, model.RunStopped, model.RunTimedOut, model.RunLost}, in.Outcome) {
		return nil, httpapi.BadRequest("Outcome is succeeded, failed, stopped, timed-out or lost")
	}
	return s.write(r, state.SetStepOutcome{AllocID: a.ID, Number: step.Number, End: *in})
}

// attendTime is below the minute after which proxies usually close a silent request.
const attendTime = 45 * time.Second

// attendStep answers when a step has ended, or after a while. If the caller goes away first, as when
// it is killed, the step is lost: its nodes kill the processes whose sessions have closed.
// A resumable step's processes run on, so it is lost only if its caller does not come back in time.
func (s *Server) attendStep(r *request) (*model.Step, error) {
	a, step, err := findStep(r, s.Store.Read(), r.PathValue("step"))
	if err != nil {
		return nil, err
	}
	change := state.SetStepOutcome{AllocID: a.ID, Number: step.Number, End: model.StepEnd{Outcome: model.RunRunning}}
	s.absences.cancel(stepKey{a.ID, step.Number})
	if step.Outcome == model.RunLost {
		if _, err := s.commit(r, change); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(r.Context(), attendTime)
	defer cancel()
	for {
		tx := s.Store.Watch()
		_, step, err = findStep(r, tx, r.PathValue("step"))
		switch {
		case err != nil:
			return nil, err
		case step.Outcome != model.RunRunning:
			return step, nil
		case r.Context().Err() != nil:
			change.End.Outcome = model.RunLost
			if !r.Flag("resumable") {
				return step, s.commitForAbsentCaller(change)
			}
			s.absences.start(stepKey{a.ID, step.Number}, func() {
				_ = s.commitForAbsentCaller(change) // if this server no longer leads, the step ends with its allocation
			})
			return step, nil
		case ctx.Err() != nil:
			return step, nil
		}
		_ = tx.Wait(ctx) // when time is up, the next round answers
	}
}

// absentCommitTime bounds a commit that no caller can cancel.
const absentCommitTime = 5 * time.Second

func (s *Server) commitForAbsentCaller(command state.Command) error {
	ctx, cancel := context.WithTimeout(context.Background(), absentCommitTime)
	defer cancel()
	_, err := s.Cluster.Commit(ctx, command)
	return err
}

type stepKey struct {
	allocID string
	number  int
}

// absences has a timer for each resumable step whose caller has gone away.
type absences struct{ timers sync.Map }

// start calls giveUp after [model.ResumeWindow], unless the absence is cancelled.
func (a *absences) start(key stepKey, giveUp func()) {
	a.cancel(key)
	a.timers.Store(key, time.AfterFunc(model.ResumeWindow, func() {
		a.timers.Delete(key)
		giveUp()
	}))
}

func (a *absences) cancel(key stepKey) {
	if timer, ok := a.timers.LoadAndDelete(key); ok {
		timer.(*time.Timer).Stop()
	}
}
