package nomad

import "testing"

func TestRoomForGarbageFollowsTheHeap(t *testing.T) {
	for live, want := range map[uint64]int{0: 200, 64 << 20: 200, 100 << 20: 128, 1 << 30: 100, 2 << 30: 100, 4 << 30: 50, 60 << 30: 33} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d bytes live the percentage is %d, want %d", live, got, want)
		}
	}
}
