package cluster

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	// leaderWait outlasts a few elections. After it, a request fails for want of a quorum.
	leaderWait    = 8 * time.Second
	retryInterval = 100 * time.Millisecond
)

// Forward is a server's [httpapi.Forwarder].
func (c *Cluster) Forward(w http.ResponseWriter, r *http.Request, region string, to httpapi.Target, local http.Handler) {
	switch {
	case !c.IsHere(region):
		c.ToRegion(w, r, region)
	case to == httpapi.AnyServer:
		w.Header().Set("X-Nomad-KnownLeader", strconv.FormatBool(c.KnownLeader()))
		w.Header().Set("X-Nomad-LastContact", strconv.FormatInt(c.LastContact().Milliseconds(), 10))
		local.ServeHTTP(w, r)
	case to == httpapi.VerifiedLeader:
		c.OnLeader(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := c.VerifyLeader(r.Context()); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			local.ServeHTTP(w, r)
		}))
	default:
		c.OnLeader(w, r, local)
	}
}

// IsHere reports whether a request for a region is for this one. Tools say "global" when they know
// of none, so that means here too, unless a region of that name is known, reachable or not.
func (c *Cluster) IsHere(region string) bool {
	if region == "" || region == c.cfg.Region {
		return true
	}
	return region == model.DefaultRegion && !slices.ContainsFunc(*c.servers.Load(), func(s server) bool { return s.region == region })
}

// OnLeader has the leader answer r: through local if that is this server, else
// by forwarding. If leadership changes before the reply begins it tries again,
// so local must pass the request's context to [Cluster.Commit].
func (c *Cluster) OnLeader(w http.ResponseWriter, r *http.Request, local http.Handler) {
	id := requestID(r)
	if transport.FromServer(r.Context()) && r.Header.Get(transport.HeaderForLeader) != "" {
		if !c.IsLeader() || !attemptLocally(w, r, id, local) {
			transport.Misdirected(w)
		}
		return
	}
	replay := transport.NewReplay(r)
	hop := map[string]string{transport.HeaderRequestID: id, transport.HeaderForLeader: "true"}
	deadline, tried, failure := time.Now().Add(leaderWait), false, "No cluster leader"
	for {
		changed := c.leaderChanged.wait()
		addr, leader := c.raft.LeaderWithID()
		if c.IsLeader() || leader != "" && leader != c.id {
			next := replay.Next()
			if next == nil {
				break
			}
			if leader == c.id {
				if attemptLocally(w, next, id, local) {
					return
				}
			} else if err := transport.Relay(w, next, c.via(c.cfg.Region, string(addr)), hop, changed); err != nil {
				failure = fmt.Sprintf("No cluster leader that answers: %s: %v", addr, err)
			} else {
				return
			}
			if !tried { // a blocking query may have used up the wait before it failed
				deadline, tried = time.Now().Add(leaderWait), true
			}
		}
		if time.Now().After(deadline) || !pause(r.Context(), retryInterval, changed) {
			break
		}
	}
	w.Header().Set(transport.HeaderNoLeader, "true")
	http.Error(w, failure, http.StatusInternalServerError)
}

// ToRegion has a server of another region answer r.
func (c *Cluster) ToRegion(w http.ResponseWriter, r *http.Request, region string) {
	hop := map[string]string{transport.HeaderRequestID: requestID(r)}
	c.relayToAny(w, r, c.alive(region), hop, fmt.Sprintf("No path to region %q", region))
}

// ToServer has the server of this region with a name or ID, or "leader", answer
// r. It reports whether that is another server than this one.
func (c *Cluster) ToServer(w http.ResponseWriter, r *http.Request, name string) (bool, error) {
	_, leader := c.raft.LeaderWithID()
	for _, s := range c.alive(c.cfg.Region) {
		if name != s.name && name+"."+s.region != s.name && name != string(s.id) && (name != "leader" || s.id != leader) {
			continue
		}
		if s.id != c.id {
			c.relayToAny(w, r, []server{s}, nil, "No path to server "+s.name)
		}
		return s.id != c.id, nil
	}
	return false, fmt.Errorf("server %q %w in region %q", name, state.ErrNotFound, c.cfg.Region)
}

// ToNode has a node answer r, through whichever server holds its session.
func (c *Cluster) ToNode(w http.ResponseWriter, r *http.Request, node transport.Identity) {
	if !c.toOwnNode(w, r, node) {
		hop := map[string]string{transport.HeaderForNode: node.Encode()}
		c.relayToAny(w, r, c.others(), hop, "No path to node "+node.ID)
	}
}

func (c *Cluster) toOwnNode(w http.ResponseWriter, r *http.Request, node transport.Identity) bool {
	session := c.port.Node(node)
	if session == nil {
		return false
	}
	if err := transport.Relay(w, r, session, nil, nil); err != nil {
		http.Error(w, fmt.Sprintf("No path to node %s: %v", node.ID, err), http.StatusInternalServerError)
	}
	return true
}

func (c *Cluster) relayToAny(w http.ResponseWriter, r *http.Request, servers []server, hop map[string]string, failure string) {
	replay := transport.NewReplay(r)
	for _, s := range servers {
		next := replay.Next()
		if next == nil {
			break
		}
		err := transport.Relay(w, next, c.via(s.region, s.addr), hop, nil)
		if err == nil {
			return
		}
		if !errors.Is(err, transport.ErrMisdirected) {
			failure += fmt.Sprintf("; %s: %v", s.name, err)
		}
	}
	http.Error(w, failure, http.StatusInternalServerError)
}

// RegionTransport returns a way to call the API of region, at a random server each time.
func (c *Cluster) RegionTransport(region string) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		servers := c.alive(region)
		if len(servers) == 0 {
			return nil, fmt.Errorf("no path to region %q", region)
		}
		return c.via(region, servers[0].addr).RoundTrip(r)
	})
}

// Peers returns a way to call each other live server of this region.
func (c *Cluster) Peers() []http.RoundTripper {
	var peers []http.RoundTripper
	for _, s := range c.others() {
		peers = append(peers, c.via(s.region, s.addr))
	}
	return peers
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (c *Cluster) via(region, addr string) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		session, err := c.peers.Session(r.Context(), region, addr)
		if err != nil {
			return nil, err
		}
		return session.RoundTrip(r)
	})
}

// peerHandler puts what only servers may ask for in front of next.
func (c *Cluster) peerHandler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		node, forNode := transport.ParseIdentity(r.Header.Get(transport.HeaderForNode))
		switch {
		case (forNode || strings.HasPrefix(r.URL.Path, "/cluster/")) && !transport.FromServer(r.Context()):
			http.Error(w, "Permission denied", http.StatusForbidden)
		case forNode:
			if !c.toOwnNode(w, r, node) {
				transport.Misdirected(w)
			}
		case r.URL.Path == statusPath:
			c.serveStatus(w)
		case r.URL.Path == termPath:
			_ = json.NewEncoder(w).Encode(termReply{c.id, c.raft.CurrentTerm()}) // a failure is the asker's to notice
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// requestID returns the ID that an earlier agent gave r, or a new one.
func requestID(r *http.Request) string {
	if id := r.Header.Get(transport.HeaderRequestID); id != "" && transport.FromAgent(r.Context()) {
		return id
	}
	return rand.Text()
}

type attemptKey struct{}

// attempt is one run of a handler on a server that believes it leads. If it
// turns out not to, the handler's reply is dropped.
type attempt struct {
	http.ResponseWriter
	id      string
	commits atomic.Int32
	deposed atomic.Bool
	replied bool
}

// attemptLocally reports whether the request has been answered.
func attemptLocally(w http.ResponseWriter, r *http.Request, id string, local http.Handler) bool {
	try := &attempt{ResponseWriter: w, id: id}
	local.ServeHTTP(try, r.WithContext(context.WithValue(r.Context(), attemptKey{}, try)))
	if try.replies() {
		return true
	}
	clear(w.Header())
	return false
}

// commitID is the same for the same commit of every attempt at a request.
func (a *attempt) commitID(cmd state.Command) state.Seed {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %T %d", a.id, cmd, a.commits.Add(1)))
	return state.Seed(sum[:])
}

func (a *attempt) replies() bool {
	a.replied = a.replied || !a.deposed.Load()
	return a.replied
}

func (a *attempt) WriteHeader(status int) {
	if a.replies() {
		a.ResponseWriter.WriteHeader(status)
	}
}

func (a *attempt) Write(b []byte) (int, error) {
	if a.replies() {
		return a.ResponseWriter.Write(b)
	}
	return len(b), nil
}

// Unwrap lets an [http.ResponseController] flush a stream.
func (a *attempt) Unwrap() http.ResponseWriter { return a.ResponseWriter }
