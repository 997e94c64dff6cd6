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

// witnesses shows that no later leader had been elected when a read began: most
// voters, asked after that, are in no later term. Raft's own VerifyLeader also
// counts replies to what it sent earlier, so a leader that was frozen passes it.
//
// A voter is asked one question at a time, for all the reads that came before it.
type witnesses struct {
	mu       sync.Mutex
	reads    uint64
	byID     map[raft.ServerID]witness
	answered signal
}

type witness struct {
	asking bool
	// term is its last answer, which holds for the reads up to this one.
	read, term uint64
}

// confirm returns [raft.ErrNotLeader] unless most voters, self among them, are in
// no later term than this one. It gives up when deposed is closed.
func (ws *witnesses) confirm(
	ctx context.Context, self termReply, servers []raft.Server, termOf func(raft.Server) uint64, deposed <-chan struct{},
) error {
	ws.mu.Lock()
	if ws.reads++; ws.byID == nil {
		ws.byID = map[raft.ServerID]witness{}
	}
	read := ws.reads
	ws.mu.Unlock()
	for {
		answered := ws.answered.wait()
		switch yes, open, voters := ws.tally(read, self, servers, termOf); {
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
func (ws *witnesses) tally(read uint64, self termReply, servers []raft.Server, termOf func(raft.Server) uint64) (yes, open, voters int) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, s := range servers {
		if s.Suffrage != raft.Voter {
			continue
		}
		voters++
		switch w := ws.byID[s.ID]; {
		case s.ID == self.ID || w.read >= read && w.term <= self.Term:
			yes++
		case w.read < read:
			if open++; !w.asking {
				w.asking = true
				ws.byID[s.ID] = w
				go ws.question(s, ws.reads, termOf)
			}
		}
	}
	return yes, open, voters
}

// question may outlast the reads that it is for, by no more than termOf takes.
func (ws *witnesses) question(s raft.Server, upToRead uint64, termOf func(raft.Server) uint64) {
	term := termOf(s)
	ws.mu.Lock()
	ws.byID[s.ID] = witness{read: upToRead, term: term}
	ws.mu.Unlock()
	ws.answered.raise()
}
