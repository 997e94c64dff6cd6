package ui

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// outage is what static/pulse.js shows above every page. It is empty while the servers are well.
type outage struct{ Title, Detail string }

const noLeaderDetail = "Until most of the servers are in touch again, nothing can be read or changed. Tasks keep running."

// sendPulse says whether the region has a leader, and whether all its servers answer. It waits for
// no election, as a page's own reads do.
func sendPulse(v *visit) error {
	v.w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(v.w).Encode(v.findOutage())
}

func (v *visit) findOutage() outage {
	ctx, cancel := v.briefly()
	defer cancel()
	leader, err := v.api.Leader().Stale().Get(ctx)
	if err != nil {
		return outage{"Not answering", "The agent that serves this page cannot reach a server of region " + v.Region() + "."}
	} else if leader == "" {
		return outage{"No leader", noLeaderDetail}
	}
	if !v.rights.AllowsSomewhere(acl.ReadNode) {
		return outage{}
	}
	pool, err := v.api.ProbeMembers().Get(ctx)
	if err != nil {
		return outage{"Not answering", "The servers of region " + v.Region() + " did not say how they are."}
	}
	var silent []string
	for _, m := range pool.Members {
		if m.Tags["region"] == v.Region() && (m.Silent || m.Status == "failed") {
			silent = append(silent, serverName(m))
		}
	}
	if len(silent) == 0 {
		return outage{}
	}
	return outage{count(len(silent), "server") + " not answering", strings.Join(silent, ", ") + "."}
}

func serverName(m *model.Member) string { return strings.TrimSuffix(m.Name, "."+m.Tags["region"]) }

// electionPatience is how long a page waits for an election before it says that there is no leader.
const electionPatience = 3 * time.Second

var errNoLeader = refusal(http.StatusServiceUnavailable, "No leader. "+noLeaderDetail)

// endWithoutLeader ends the visit's context with [errNoLeader] if the page is slow for lack of a
// leader. The caller must call stop.
func (v *visit) endWithoutLeader() (stop func()) {
	ctx, cancel := context.WithCancelCause(v.ctx)
	v.ctx = ctx
	leader, watching := v.api.Leader().Stale(), make(chan struct{})
	go func() {
		defer close(watching)
		for pace.Sleep(ctx, electionPatience) {
			if address, err := leader.Get(ctx); err == nil && address == "" {
				cancel(errNoLeader)
			}
		}
	}()
	return func() {
		cancel(nil)
		<-watching
	}
}
