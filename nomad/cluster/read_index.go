package cluster

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/raft"
)

const termPath = "/cluster/term"

type termReply struct {
	ID   raft.ServerID
	Term uint64
}

// termOf asks a server for its term. One that cannot say may be in any.
func (c *Cluster) termOf(s raft.Server) uint64 {
	addr := string(s.Address)
	if known, ok := c.server(s.ID); ok {
		addr = known.addr
	}
	var reply termReply
	if c.ask(context.Background(), c.cfg.Region, addr, termPath, &reply) != nil || reply.ID != s.ID {
		return math.MaxUint64
	}
	return reply.Term
}

// readIndexCheck shows that no later leader had been elected when a read began: most
// voters, asked after that, are in no later term. Raft's own VerifyLeader also
// counts replies to what it sent earlier, so a leader that was frozen passes it.
//
// A voter is asked one question at a time, for all the reads that came before it.
type readIndexCheck struct {
	mu       sync.Mutex
	reads    uint64
	byID     map[raft.ServerID]voterTerm
	answered signal
}

type voterTerm struct {
	asking bool
	// term is its last answer, which holds for the reads up to this one.
	read, term uint64
}

// confirm returns [raft.ErrNotLeader] unless most voters, self among them, are in
// no later term than this one. It gives up when deposed is closed.
func (check *readIndexCheck) confirm(
	ctx context.Context, self termReply, servers []raft.Server, termOf func(raft.Server) uint64, deposed <-chan struct{},
) error {
	check.mu.Lock()
	check.reads++
	if check.byID == nil {
		check.byID = map[raft.ServerID]voterTerm{}
	}
	read := check.reads
	check.mu.Unlock()
	for {
		answered := check.answered.wait()
		switch yes, open, voters := check.tally(read, self, servers, termOf); {
		case yes > voters/2:
			return nil
		case yes+open <= voters/2:
			return raft.ErrNotLeader
		}
		select {
		case <-answered:
		case <-deposed:
			return raft.ErrNotLeader
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tally counts the answers that hold for a read, and asks for those that are open.
func (check *readIndexCheck) tally(read uint64, self termReply, servers []raft.Server, termOf func(raft.Server) uint64) (yes, open, voters int) {
	check.mu.Lock()
	defer check.mu.Unlock()
	for _, s := range servers {
		if s.Suffrage != raft.Voter {
			continue
		}
		voters++
		switch voter := check.byID[s.ID]; {
		case s.ID == self.ID || voter.read >= read && voter.term <= self.Term:
			yes++
		case voter.read < read:
			open++
			if !voter.asking {
				voter.asking = true
				check.byID[s.ID] = voter
				go check.question(s, check.reads, termOf)
			}
		}
	}
	return yes, open, voters
}

// question may outlast the reads that it is for, by no more than termOf takes.
func (check *readIndexCheck) question(s raft.Server, upToRead uint64, termOf func(raft.Server) uint64) {
	term := termOf(s)
	check.mu.Lock()
	check.byID[s.ID] = voterTerm{read: upToRead, term: term}
	check.mu.Unlock()
	check.answered.raise()
}
