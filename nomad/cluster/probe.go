package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// probePatience is longer than Raft waits for a heartbeat, so a server that misses it is of no use to Raft either.
const probePatience = 1500 * time.Millisecond

// ProbeMembers is [Cluster.Members], after a question to each other server of this region that
// gossip holds to be alive. Gossip may take half a minute to give up on one.
func (c *Cluster) ProbeMembers(ctx context.Context) *model.Members {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	all := c.Members()
	var asking sync.WaitGroup
	for _, s := range c.others() {
		at := slices.IndexFunc(all.Members, func(m *model.Member) bool { return m.Name == s.name })
		if at < 0 {
			continue
		}
		asking.Go(func() {
			all.Members[at].Silent = c.ask(ctx, s.region, s.addr, termPath, new(termReply)) != nil
		})
	}
	asking.Wait()
	return all
}
