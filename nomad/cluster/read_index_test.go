package cluster

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
)

// The leader is frozen with an answer on its way, and the others elect a new one meanwhile.
func TestAnAnswerFromBeforeAReadDoesNotConfirmIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var check readIndexCheck
		servers := []raft.Server{{ID: "self"}, {ID: "b"}, {ID: "c"}, {ID: "learner", Suffrage: raft.Nonvoter}}
		answers := map[raft.ServerID]chan uint64{"b": make(chan uint64), "c": make(chan uint64)}
		termOf := func(s raft.Server) uint64 {
			if s.Suffrage != raft.Voter {
				return 1
			}
			return <-answers[s.ID]
		}
		read := func() <-chan error {
			verdict := make(chan error, 1)
			go func() { verdict <- check.confirm(t.Context(), termReply{"self", 1}, servers, termOf, nil) }()
			synctest.Wait()
			return verdict
		}

		early, late := read(), read()
		answers["b"] <- 1
		if err := <-early; err != nil {
			t.Errorf("with two of three voters, a read got %v", err)
		}
		answers["c"] <- 1
		answers["b"] <- 2
		answers["c"] <- 2
		if err := <-late; !errors.Is(err, raft.ErrNotLeader) {
			t.Errorf("a read that began after the election got %v", err)
		}
	})
}
