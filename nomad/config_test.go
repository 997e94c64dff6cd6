package nomad

import (
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/nomad/cluster"
)

func TestRaftsSettingsReachTheCluster(t *testing.T) {
	got := (&Config{RaftMultiplier: 3, RaftTrailingLogs: 7}).place(cluster.Config{})
	if got.ElectionTimeout != 3*time.Second || got.TrailingLogs != 7 {
		t.Errorf("got %+v", got)
	}
}
