package agent

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/caravan-scheduler/nomad/internal/pace"
)

// A cloud limits the calls of a whole account, and all clients lose their servers at once.
// So the pause between a client's lookups doubles, from the first of these to the second.
const minLookupPause, maxLookupPause = 2 * time.Second, time.Minute

// lookUpServers runs the client's auto-join queries whenever it is out of touch with its servers, until ctx ends.
func (a *agent) lookUpServers(ctx context.Context) {
	queries := a.cfg.clientServers().Queries()
	if a.client == nil || len(queries) == 0 {
		return
	}
	for pause := minLookupPause; ctx.Err() == nil; pace.Sleep(ctx, pause/2+rand.N(pause/2)) {
		if a.client.Healthy() {
			pause = minLookupPause
			continue
		}
		addrs, err := queries.Resolve(ctx)
		if len(addrs) > 0 {
			a.log.Debug("looked up servers", "addresses", addrs)
			a.link.SetDiscovered(addrs)
		}
		if err != nil && ctx.Err() == nil {
			a.log.Warn("could not look up servers; trying again", "error", err)
		}
		pause = min(2*pause, maxLookupPause)
	}
}
