package jobstate

import (
	"math/rand/v2"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestMembersAgreeWithAMap(t *testing.T) {
	for seed := range uint64(50) {
		rng, halves, want := rand.New(rand.NewPCG(seed, 0)), [2]Members{{}, {}}, map[int]bool{}
		for range rng.IntN(30) {
			index := rng.IntN(40)
			halves[rng.IntN(2)].Add("main", index)
			want[index] = true
		}
		first := halves[0].Union(nil)
		union, below := halves[0].Union(halves[1]), 0
		if !first.Equal(halves[0]) || !union.Equal(halves[1].Union(halves[0])) {
			t.Fatalf("seed %d: a union changed its receiver, or depends on the order", seed)
		}
		for index := range 50 {
			if union.Has("main", index) != want[index] || union.Count(&model.TaskGroup{Name: "main", Count: &index}) != below || union.Has("other", index) {
				t.Fatalf("seed %d: %08b is wrong at %d, want %v", seed, union["main"], index, want)
			}
			if want[index] {
				below++
			}
		}
	}
}
