package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// rig is a cluster of one large node, with a dispatcher that moves only when a test reads.
type rig struct {
	*simulate.Cluster
	t          *testing.T
	dispatcher *Dispatcher
}

func newRig(t *testing.T) rig {
	c := simulate.New(1)
	c.Do(state.RegisterNode{Node: simulate.NewNode("n1", 1<<30, 1<<30)})
	return rig{c, t, New(c.Store)}
}

func (r rig) place(id string, count int) {
	r.t.Helper()
	err := r.Submit(&model.Job{ID: id, Type: model.JobBatch, TaskGroups: []*model.TaskGroup{{
		Name: "g", Count: &count, Tasks: []*model.Task{{Name: "t", Driver: "exec", Config: map[string]any{"command": "true"}}},
	}}})
	_, leading := r.Lead()
	if err := errors.Join(err, leading); err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) subscribe() *Subscription {
	r.t.Helper()
	s, err := r.dispatcher.Subscribe("n1", "")
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(s.Close)
	return s
}

func (r rig) expect(s *Subscription, want string) nodeproto.Assignments {
	r.t.Helper()
	r.dispatcher.round()
	message, err := s.Next(r.t.Context())
	if got := fmt.Sprintf("full %t, %d allocations, %v", message.Full, len(message.Allocs), err); got != want {
		r.t.Fatalf("got %s; want %s", got, want)
	}
	return message
}

func TestWhatTheFullSetHasIsNotSentAgain(t *testing.T) {
	r := newRig(t)
	r.place("before", 2) // the dispatcher has yet to take this in
	s := r.subscribe()
	r.place("after", 1)
	r.expect(s, "full true, 2 allocations, <nil>")
	r.expect(s, "full false, 1 allocations, <nil>")
}

func TestChangesAreMergedWhileTheWriterIsBusy(t *testing.T) {
	r := newRig(t)
	s := r.subscribe()
	r.expect(s, "full true, 0 allocations, <nil>")
	r.place("a", 1)
	r.dispatcher.round()
	r.Do(state.StopJob{Job: model.JobKey{Namespace: model.DefaultNamespace, ID: "a"}})
	if _, err := r.Lead(); err != nil {
		t.Fatal(err)
	}
	if a := r.expect(s, "full false, 1 allocations, <nil>").Allocs[0]; a.Live() {
		t.Error("the node got the allocation as it was before its stop")
	}
}

func TestTheLastChangeOfAnEntryReachesTheNode(t *testing.T) {
	r := newRig(t)
	r.place("a", 1)
	s := r.subscribe()
	reserved := *r.expect(s, "full true, 1 allocations, <nil>").Allocs[0]
	index := r.Store.Read().Index() + 1
	released := reserved
	reserved.Hold, released.AllocModifyIndex = &model.Hold{}, index
	evicted := released
	evicted.DesiredStatus = model.DesiredEvict
	r.dispatcher.takeIn(&state.Batch{Changes: []state.Change{
		{Index: index, Before: &reserved, After: &released}, {Index: index, Before: &released, After: &evicted},
	}})
	if a := s.pending[evicted.ID]; a == nil || a.Live() {
		t.Errorf("the node is to get %+v, and would never stop it", a)
	}
}

func TestANodeThatFallsFarBehindGetsAFullSet(t *testing.T) {
	r := newRig(t)
	r.place("before", 1)
	s := r.subscribe()
	r.expect(s, "full true, 1 allocations, <nil>")
	r.place("flood", maxPending+1)
	r.dispatcher.round()
	if len(s.pending) > 0 {
		t.Errorf("%d rows are still kept for the node", len(s.pending))
	}
	r.expect(s, fmt.Sprintf("full true, %d allocations, <nil>", maxPending+2))
}

func TestSubscriptionsEndOnlyWhileTheServerIsBehindItsLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		s := r.subscribe()
		r.expect(s, "full true, 0 allocations, <nil>")
		var leaderIndex atomic.Uint64
		leaderIndex.Store(r.Store.Read().Index() + 1)
		go r.dispatcher.WatchLag(t.Context(), func(context.Context) (uint64, bool) { return leaderIndex.Load(), true })

		time.Sleep(lagPatience / 2)
		r.place("in-time", 1)
		time.Sleep(3 * lagPatience)
		r.expect(s, "full false, 1 allocations, <nil>")

		leaderIndex.Store(r.Store.Read().Index() + 1)
		time.Sleep(2 * lagPatience)
		r.expect(s, "full false, 0 allocations, "+ErrBehind.Error())
	})
}

func TestASubscriptionEndsWhenItIsReplacedOrItsNodeGivenUp(t *testing.T) {
	r := newRig(t)
	r.place("a", 1)
	old := r.subscribe()
	r.expect(old, "full true, 1 allocations, <nil>")
	s := r.subscribe()
	r.expect(old, "full false, 0 allocations, "+ErrReplaced.Error())
	old.Close() // must not end its successor

	r.expect(s, "full true, 1 allocations, <nil>")
	r.Do(state.SetNodeStatus{NodeIDs: []string{"n1"}, Status: model.NodeDown})
	r.expect(s, "full false, 0 allocations, "+ErrOwesInventory.Error())
	if _, err := r.dispatcher.Subscribe("n1", ""); !errors.Is(err, ErrOwesInventory) {
		t.Errorf("a node that is down could subscribe: %v", err)
	}
}
