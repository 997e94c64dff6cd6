package nomad

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// By default Go lets garbage grow as large as the live heap. A large server's heap
// is nearly all state that stays, so past fullHeadroom it gets by with less. A small
// server would spend a third of a rush collecting, so it is given up to leastHeadroom.
const (
	fullHeadroom     = 2 << 30
	leastHeadroom    = 128 << 20
	leastGCPercent   = 33
	mostGCPercent    = 200
	headroomInterval = time.Second
)

func gcPercent(live uint64) int {
	headroom := min(max(live, leastHeadroom), fullHeadroom)
	return int(min(max(100*headroom/max(live, 1), leastGCPercent), mostGCPercent))
}

// boundGarbage follows the size of the heap until ctx ends, unless the operator
// has tuned the collector.
func boundGarbage(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for set, tick := 100, time.Tick(headroomInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(live)
		if percent := gcPercent(live[0].Value.Uint64()); percent != set {
			debug.SetGCPercent(percent)
			set = percent
		}
	}
}
