package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/raft"
	"github.com/hashicorp/serf/serf"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/version"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// DefaultGossipPort is the port of a gossip address that names none.
const DefaultGossipPort = 4648

// joinGrace is how long leaving waits for a join, which may be dialling a server that is gone.
const joinGrace = 3 * time.Second

var errJoinFailed = errors.New("retry_join has reached retry_max")

// server is what gossip says of a server.
type server struct {
	id                        raft.ServerID
	name, region, addr, build string
	status                    serf.MemberStatus
	expect, format            int
}

func (c *Cluster) startGossip() error {
	host, port, err := net.SplitHostPort(c.cfg.RPCAdvertise)
	if err != nil {
		return err
	}
	conf := serf.DefaultConfig()
	conf.NodeName = c.cfg.Name + "." + c.cfg.Region
	conf.Tags = map[string]string{ // Nomad's names, which its CLI and monitoring tools read
		"role": "nomad", "id": string(c.id), "region": c.cfg.Region, "dc": c.cfg.Datacenter,
		"rpc_addr": host, "port": port, "build": version.Nomad, "raft_vsn": "3",
		"expect":  strconv.Itoa(c.cfg.BootstrapExpect),
		"caravan": version.Number, "format": strconv.Itoa(state.FormatVersion),
	}
	c.gossip = make(chan serf.Event, 256)
	conf.EventCh, conf.RejoinAfterLeave = c.gossip, c.cfg.RejoinAfterLeave
	conf.ReconnectInterval, conf.DisableCoordinates = 5*time.Second, true
	// A server that returns on a new address would lose the vote on its own name, and shut down.
	conf.EnableNameConflictResolution = false

	// The pool spans regions, so failures are judged by wide-area timing.
	list := memberlist.DefaultWANConfig()
	list.GossipInterval, list.PushPullInterval = 200*time.Millisecond, 10*time.Second
	list.ProbeInterval = cmp.Or(c.cfg.ProbeInterval, list.ProbeInterval)
	list.ProbeTimeout = list.ProbeInterval * 3 / 5
	list.DeadNodeReclaimTime = time.Millisecond // a failed name may come back on any address
	list.BindAddr, list.BindPort = c.cfg.GossipBind.Addr().String(), int(c.cfg.GossipBind.Port())
	list.AdvertiseAddr, list.AdvertisePort = c.cfg.GossipAdvertise.Addr().String(), int(c.cfg.GossipAdvertise.Port())
	conf.MemberlistConfig = list
	conf.Logger = log.New(gossipLog{c.log.StandardWriter(&hclog.StandardLoggerOptions{InferLevels: true})}, "", 0)
	list.Logger = conf.Logger

	if !c.cfg.InMemory {
		conf.SnapshotPath = filepath.Join(c.cfg.Dir, "serf.snapshot")
		conf.KeyringFile = filepath.Join(c.cfg.Dir, "serf.keyring")
	}
	if list.Keyring, err = loadKeyring(conf.KeyringFile, c.cfg.GossipKey); err != nil {
		return err
	}
	if c.serf, err = serf.Create(conf); err != nil {
		return err
	}
	c.readMembers()
	return nil
}

// gossipLog drops Serf's warning about stopping without leaving, which is what a restart should do.
type gossipLog struct{ io.Writer }

func (l gossipLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Shutdown without a Leave")) {
		return len(line), nil
	}
	return l.Writer.Write(line)
}

func (c *Cluster) watchGossip(ctx context.Context) {
	for {
		select {
		case <-c.gossip:
			c.readMembers()
		case <-ctx.Done():
			return
		}
	}
}

func (c *Cluster) readMembers() {
	c.reading.Lock()
	defer c.reading.Unlock()
	var servers []server
	for _, m := range c.serf.Members() {
		format, err := strconv.Atoi(m.Tags["format"])
		if err != nil {
			continue // not one of ours
		}
		expect, _ := strconv.Atoi(m.Tags["expect"]) // absent means zero
		servers = append(servers, server{
			id: raft.ServerID(m.Tags["id"]), name: m.Name, region: m.Tags["region"], build: m.Tags["caravan"],
			addr:   net.JoinHostPort(m.Tags["rpc_addr"], m.Tags["port"]),
			status: m.Status, expect: expect, format: format,
		})
	}
	// A renamed server is listed twice, and the live entry is the one that counts.
	slices.SortFunc(servers, func(a, b server) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.status, b.status)) })
	servers = slices.CompactFunc(servers, func(a, b server) bool { return a.id == b.id })
	c.servers.Store(&servers)
	c.membersChanged.raise()
}

func (c *Cluster) server(id raft.ServerID) (server, bool) {
	for _, s := range *c.servers.Load() {
		if s.id == id {
			return s, true
		}
	}
	return server{}, false
}

// local returns this region's servers in any state, in the order of their IDs.
func (c *Cluster) local() []server {
	return slices.DeleteFunc(slices.Clone(*c.servers.Load()), func(s server) bool { return s.region != c.cfg.Region })
}

// alive returns the live servers of region, in random order.
func (c *Cluster) alive(region string) []server {
	servers := slices.DeleteFunc(slices.Clone(*c.servers.Load()), func(s server) bool {
		return s.region != region || s.status != serf.StatusAlive
	})
	rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	return servers
}

func (c *Cluster) others() []server {
	return slices.DeleteFunc(c.alive(c.cfg.Region), func(s server) bool { return s.id == c.id })
}

// ServerAddrs returns the RPC addresses of this region's live servers.
func (c *Cluster) ServerAddrs() []string {
	var addrs []string
	for _, s := range c.alive(c.cfg.Region) {
		addrs = append(addrs, s.addr)
	}
	slices.Sort(addrs)
	return addrs
}

// Regions returns the regions that have a live server, sorted.
func (c *Cluster) Regions() []string {
	regions := map[string]bool{}
	for _, s := range *c.servers.Load() {
		if s.status == serf.StatusAlive {
			regions[s.region] = true
		}
	}
	return slices.Sorted(maps.Keys(regions))
}

// Members returns the servers of all regions, sorted by name.
func (c *Cluster) Members() *model.Members {
	all := &model.Members{ServerName: c.cfg.Name, ServerRegion: c.cfg.Region, ServerDC: c.cfg.Datacenter}
	for _, m := range c.serf.Members() {
		all.Members = append(all.Members, describe(m))
	}
	slices.SortFunc(all.Members, func(a, b *model.Member) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Self returns this server as the others see it.
func (c *Cluster) Self() *model.Member { return describe(c.serf.LocalMember()) }

func describe(m serf.Member) *model.Member {
	return &model.Member{
		Name: m.Name, Addr: m.Addr.String(), Port: m.Port, Tags: m.Tags, Status: m.Status.String(),
		ProtocolMin: m.ProtocolMin, ProtocolMax: m.ProtocolMax, ProtocolCur: m.ProtocolCur,
		DelegateMin: m.DelegateMin, DelegateMax: m.DelegateMax, DelegateCur: m.DelegateCur,
	}
}

// Join contacts the servers at the gossip addresses, and returns how many
// answered. It fails only if none did.
func (c *Cluster) Join(addrs []string) (int, error) {
	addrs = slices.Clone(addrs)
	for i, addr := range addrs {
		addrs[i] = transport.WithPort(addr, DefaultGossipPort)
	}
	c.joining <- struct{}{}
	defer func() { <-c.joining }()
	joined, err := c.serf.Join(addrs, true)
	c.readMembers()
	return joined, err
}

// retryJoin goes on until this server leaves or there is another member: every
// server may have the same list, and reaching itself does not count.
func (c *Cluster) retryJoin(ctx context.Context) error {
	interval := cmp.Or(c.cfg.RetryInterval, 5*time.Second)
	for failures := 0; len(c.cfg.RetryJoin) > 0; {
		err := c.joinListed(ctx)
		if ctx.Err() != nil || c.serf.State() != serf.SerfAlive || err == nil && c.serf.Memberlist().NumMembers() > 1 {
			return nil
		}
		if err != nil {
			failures++
			if failures == c.cfg.RetryMax {
				return fmt.Errorf("%w: %w", errJoinFailed, err)
			}
			c.log.Warn("could not join any server", "retry_in", interval, "error", err)
		}
		if !pause(ctx, interval, nil) {
			break
		}
	}
	return nil
}

// joinListed makes one attempt at the servers of retry_join. Its queries are run anew each
// time, since a cloud lists a machine only some time after it has started.
func (c *Cluster) joinListed(ctx context.Context) error {
	addrs, err := c.cfg.RetryJoin.Resolve(ctx)
	if len(addrs) == 0 || ctx.Err() != nil {
		return err
	}
	if err != nil {
		c.log.Warn("could not look up some servers", "error", err)
	}
	done := make(chan error, 1)
	go func() { // Serf's dials cannot be cancelled, and must not hold up a shutdown
		_, err := c.Join(addrs)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ForceLeave marks a failed member as having left, so that it is removed from
// Raft. With prune it also vanishes from the list of members.
func (c *Cluster) ForceLeave(name string, prune bool) error {
	if !slices.ContainsFunc(c.serf.Members(), func(m serf.Member) bool { return m.Name == name }) {
		return fmt.Errorf("%w: no member is named %q; names end in their region, as in %q",
			state.ErrNotFound, name, c.serf.LocalMember().Name)
	}
	if prune {
		return c.serf.RemoveFailedNodePrune(name)
	}
	return c.serf.RemoveFailedNode(name)
}

// Leave tells the others that this server is not coming back, so that the quorum shrinks.
func (c *Cluster) Leave() error {
	c.handOver()
	// Halfway through a join, the others know this server, but it has nobody to tell.
	select {
	case c.joining <- struct{}{}:
		defer func() { <-c.joining }()
	case <-time.After(joinGrace):
	}
	return c.serf.Leave()
}
