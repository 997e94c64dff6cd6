package leader

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func TestANewLeaderGivesNodesTimeToFindIt(t *testing.T) {
	store, h, began := state.New(), NewHeartbeats(HeartbeatConfig{Grace: time.Minute, FailoverTTL: time.Hour}, rand.N[time.Duration]), time.Now()
	for _, id := range []string{"heard", "unheard"} {
		store.Execute(state.NewEntry(state.RegisterNode{Node: &model.Node{ID: id}}))
	}
	ttl := h.Renew("heard", began)
	for _, c := range []struct {
		after time.Duration
		want  []string
	}{
		{0, nil},
		{ttl + time.Minute - 1, nil},
		{ttl + time.Minute, []string{"heard"}},
		{time.Hour - 1, []string{"heard"}}, // again, since nothing was committed
		{time.Hour, []string{"heard", "unheard"}},
	} {
		var silent []string
		due, _ := h.Expire(store.Read(), began.Add(c.after))
		for _, command := range due {
			silent = command.(state.SetNodeStatus).NodeIDs
		}
		if !slices.Equal(silent, c.want) {
			t.Errorf("after %v, silent nodes = %v, want %v", c.after, silent, c.want)
		}
	}
}

func TestHeartbeatsSlowDownInALargeCluster(t *testing.T) {
	h := NewHeartbeats(HeartbeatConfig{MaxPerSecond: 5}, rand.N[time.Duration])
	for i := range 500 {
		h.Renew(strconv.Itoa(i), time.Time{})
	}
	if ttl := h.Renew("0", time.Time{}); ttl < 100*time.Second || ttl >= 200*time.Second {
		t.Errorf("TTL among 500 nodes = %v, want 100 s to 200 s for 5 heartbeats a second", ttl)
	}
}
