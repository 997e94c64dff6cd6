package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/raft"
	"github.com/hashicorp/serf/serf"
)

const statusPath = "/cluster/status"

// status is what one server asks of another.
type status struct {
	// Founded is set once the server has a Raft configuration.
	Founded bool
	// Founders are the servers that it would found a region with.
	Founders    []raft.Server
	Leader      raft.ServerID
	LastContact time.Duration // negative if it never heard from a leader
	LastTerm    uint64
	LastIndex   uint64
	// Applied is the index of its state.
	Applied uint64
}

func (c *Cluster) status() status {
	s := status{Founded: len(c.raftServers()) > 0, Founders: c.founders(), LastContact: c.LastContact(), LastIndex: c.raft.LastIndex()}
	s.Applied = c.store.Read().Index()
	_, s.Leader = c.raft.LeaderWithID()
	if s.Leader != c.id && c.raft.LastContact().IsZero() {
		s.LastContact = -1
	}
	s.LastTerm, _ = strconv.ParseUint(c.raft.Stats()["last_log_term"], 10, 64) // Raft has no other way to tell
	return s
}

func (c *Cluster) serveStatus(w http.ResponseWriter) {
	_ = json.NewEncoder(w).Encode(c.status()) // a failure is the asker's to notice
}

func (c *Cluster) statusOf(ctx context.Context, s server) (reply status, err error) {
	if s.id == c.id {
		return c.status(), nil
	}
	err = c.ask(ctx, s.region, s.addr, statusPath, &reply)
	return reply, err
}

// ask reads one of the routes that servers keep for each other.
func (c *Cluster) ask(ctx context.Context, region, addr, path string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	resp, err := c.via(region, addr).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.NewDecoder(resp.Body).Decode(reply)
}

func (c *Cluster) founders() []raft.Server {
	var founders []raft.Server
	for _, s := range c.local() {
		if s.status == serf.StatusAlive {
			founders = append(founders, raft.Server{ID: s.id, Address: raft.ServerAddress(s.addr)})
		}
	}
	return founders
}

// bootstrap founds the region once bootstrap_expect servers have met.
func (c *Cluster) bootstrap(ctx context.Context) {
	said := ""
	for c.cfg.BootstrapExpect > 1 && len(c.raftServers()) == 0 {
		changed := c.membersChanged.wait()
		if err := c.found(ctx); err != nil && err.Error() != said {
			said = err.Error()
			c.log.Info("waiting to form the cluster", "reason", said)
		}
		if !pause(ctx, 250*time.Millisecond, changed) {
			return
		}
	}
}

// found lets only the first of the founders write the configuration, and only
// while they all agree on who they are. So two regions of one name cannot arise
// from servers that can see each other.
func (c *Cluster) found(ctx context.Context) error {
	founders, expect := c.founders(), c.cfg.BootstrapExpect
	if len(founders) < expect {
		return fmt.Errorf("%d of %d servers have joined", len(founders), expect)
	}
	for _, s := range c.others() {
		theirs, err := c.statusOf(ctx, s)
		switch {
		case err != nil:
			return fmt.Errorf("asking %s: %w", s.name, err)
		case theirs.Founded:
			return fmt.Errorf("%s is in a cluster already, whose leader will add this server", s.name)
		case s.expect != expect && s.expect != 0:
			return fmt.Errorf("bootstrap_expect is %d here and %d on %s", expect, s.expect, s.name)
		case !slices.Equal(theirs.Founders, founders):
			return fmt.Errorf("%s does not see the same servers yet", s.name)
		case s.expect == expect && s.id < c.id:
			return nil
		}
	}
	c.log.Info("forming the cluster", "servers", len(founders))
	return c.raft.BootstrapCluster(raft.Configuration{Servers: founders}).Error()
}
