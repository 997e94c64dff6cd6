package placement

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestThePeakCoversEveryOrderOfEnding(t *testing.T) {
	const count = 6
	saved := 0
	for seed := range uint64(500) {
		rng, n := rand.New(rand.NewPCG(seed, 0)), &Node{}
		for i := range count {
			a := &model.Allocation{ID: strconv.Itoa(i), AllocatedResources: &model.AllocatedResources{
				Shared: model.AllocatedSharedResources{DiskMB: rng.IntN(100)},
			}}
			if rng.IntN(2) == 0 {
				a.Hold = &model.Hold{Allocs: []string{"elsewhere"}}
				for _, other := range rng.Perm(i)[:rng.IntN(i+1)] { // held ones too
					a.Hold.Allocs = append(a.Hold.Allocs, strconv.Itoa(other))
				}
			}
			n.allocs = append(n.allocs, a)
			n.charge(a, +1)
			n.handover.note(a, +1)
		}
		for set := range 1 << count {
			runs := func(id string) bool {
				i, err := strconv.Atoi(id)
				return err == nil && set>>i&1 == 1
			}
			used, possible := 0, true
			for _, a := range n.allocs {
				if runs(a.ID) {
					used += VectorOf(a).DiskMB
					possible = possible && !slices.ContainsFunc(model.Value(a.Hold).Allocs, runs)
				}
			}
			if possible && used > n.peak().DiskMB {
				t.Fatalf("seed %d: the allocations %06b take %d, over the peak of %d", seed, set, used, n.peak().DiskMB)
			}
		}
		saved += n.used.DiskMB - n.peak().DiskMB
	}
	if saved == 0 {
		t.Error("no peak was below the sum")
	}
}
