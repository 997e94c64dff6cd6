package cluster

import (
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/internal/fixture"
)

// spans notes the first and last index that each transaction leaves.
type spans struct {
	raft.LogStore
	left [][2]uint64
}

func (s *spans) DeleteRange(from, to uint64) error {
	err := s.LogStore.DeleteRange(from, to)
	first, _ := s.FirstIndex()
	last, _ := s.LastIndex()
	s.left = append(s.left, [2]uint64{first, last})
	return err
}

func TestOnlyTheStartOfTheLogIsDroppedInSteps(t *testing.T) {
	const far = 1 << 40
	for name, c := range map[string]struct {
		from, to uint64
		want     [][2]uint64
	}{
		"after a snapshot":  {1, 290, [][2]uint64{{129, far + 9}, {257, far + 9}, {291, far + 9}}},
		"exactly one step":  {1, 128, [][2]uint64{{129, far + 9}}},
		"across a restore":  {1, far + 4, [][2]uint64{{129, far + 9}, {257, far + 9}, {far, far + 9}, {far + 5, far + 9}}},
		"a conflicting end": {20, far + 9, [][2]uint64{{1, 19}}},
		"all of it":         {1, far + 9, [][2]uint64{{0, 0}}},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := openStorage(Config{Dir: t.TempDir(), Logger: hclog.NewNullLogger(), BootstrapExpect: 1})
			fixture.Check(t, err)
			defer s.Close()
			var entries []*raft.Log
			for i := range uint64(300) {
				entries = append(entries, &raft.Log{Index: 1 + i})
			}
			for i := range uint64(10) {
				entries = append(entries, &raft.Log{Index: far + i})
			}
			fixture.Check(t, s.logs.StoreLogs(entries))

			logs := s.logs.(trimmingLog)
			seen := &spans{LogStore: logs.LogStore}
			logs.LogStore = seen
			fixture.Check(t, logs.DeleteRange(c.from, c.to))
			if !slices.Equal(seen.left, c.want) {
				t.Errorf("the log went through %v, want %v", seen.left, c.want)
			}
		})
	}
}
