package nomad

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/cluster"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// addRoutes adds the routes that are about the servers themselves.
func (s *Server) addRoutes() {
	m, anyServer := s.Mux, httpapi.On(httpapi.AnyServer)
	httpapi.Handle(m, "GET /v1/status/leader", acl.Public, s.leader, anyServer)
	httpapi.Handle(m, "GET /v1/status/peers", acl.Public, s.peers, anyServer)
	httpapi.Handle(m, "GET /v1/regions", acl.Public, always(s.Cluster.Regions), httpapi.On(httpapi.Local))

	httpapi.Handle(m, "GET /v1/agent/members", acl.ReadNode, s.members, anyServer, httpapi.Params("probe"))
	httpapi.Handle(m, "PUT /v1/agent/join", acl.WriteAgent, s.join, httpapi.On(httpapi.Local), httpapi.Params("address..."))
	httpapi.Handle(m, "PUT /v1/agent/force-leave", acl.WriteAgent, s.forceLeave, anyServer, httpapi.Params("node", "prune"))
	httpapi.HandleJSON(m, "GET /v1/agent/keyring/list", acl.WriteAgent, s.gossipKeys("list"), anyServer)
	for _, action := range []string{"install", "use", "remove"} {
		httpapi.HandleJSON(m, "PUT /v1/agent/keyring/"+action, acl.WriteAgent, s.gossipKeys(action), anyServer)
	}

	httpapi.Handle(m, "GET /v1/operator/raft/configuration", acl.Management, always(s.Cluster.RaftConfiguration))
	httpapi.Handle(m, "DELETE /v1/operator/raft/peer", acl.Management, s.removePeer, httpapi.Params("id", "address"))
	httpapi.Handle(m, "PUT /v1/operator/raft/transfer-leadership", acl.Management, s.transferLeadership, httpapi.Params("id", "address"))
	httpapi.Handle(m, "GET /v1/operator/autopilot/configuration", acl.ReadOperator, always(s.showAutopilot))
	httpapi.Handle(m, "PUT /v1/operator/autopilot/configuration", acl.WriteOperator, s.setAutopilot, httpapi.ReadsBody(), httpapi.Params("cas"))
	httpapi.HandleRaw(m, "GET /v1/operator/autopilot/health", acl.ReadOperator, s.health, httpapi.On(httpapi.Leader))
	httpapi.HandleRaw(m, "GET /v1/operator/snapshot", acl.Management, s.saveSnapshot)
	httpapi.Handle(m, "PUT /v1/operator/snapshot", acl.Management, s.restoreSnapshot, httpapi.MaxBody(cluster.MaxSnapshotBytes), httpapi.ReadsBody(),
		httpapi.Params("without_keys"))
}

// always is the handler of a read that takes no parameter and cannot fail.
func always[T any](read func() T) func(*httpapi.Request) (T, error) {
	return func(*httpapi.Request) (T, error) { return read(), nil }
}

// leader does not wait for an election, since those who ask want to know whether one is on.
func (s *Server) leader(r *httpapi.Request) (string, error) {
	addr := s.Cluster.LeaderAddr()
	if addr == "" && !r.Flag("stale") {
		return "", httpapi.Errorf(http.StatusServiceUnavailable, "No cluster leader")
	}
	return addr, nil
}

func (s *Server) members(r *httpapi.Request) (*model.Members, error) {
	if r.Flag("probe") {
		return s.Cluster.ProbeMembers(r.Context()), nil
	}
	return s.Cluster.Members(), nil
}

func (s *Server) peers(*httpapi.Request) ([]string, error) {
	addrs := []string{}
	for _, peer := range s.Cluster.RaftConfiguration().Servers {
		addrs = append(addrs, peer.Address)
	}
	return addrs, nil
}

func (s *Server) join(r *httpapi.Request) (reply model.JoinReply, err error) {
	addrs := r.URL.Query()["address"]
	if len(addrs) == 0 {
		return reply, httpapi.BadRequest("give at least one address")
	}
	if slices.ContainsFunc(addrs, autojoin.IsQuery) {
		return reply, httpapi.BadRequest("%w", autojoin.ErrNotAddress)
	}
	if reply.Joined, err = s.Cluster.Join(addrs); err != nil {
		reply.Error = err.Error()
	}
	return reply, nil
}

func (s *Server) forceLeave(r *httpapi.Request) (struct{}, error) {
	return struct{}{}, s.Cluster.ForceLeave(r.Param("node"), r.Flag("prune"))
}

func (s *Server) gossipKeys(action string) func(*httpapi.Request, *model.GossipKey) (*model.GossipKeyring, error) {
	return func(_ *httpapi.Request, in *model.GossipKey) (*model.GossipKeyring, error) {
		return s.Cluster.GossipKeyring(action, in.Key)
	}
}

func (s *Server) removePeer(r *httpapi.Request) (struct{}, error) {
	return struct{}{}, s.Cluster.RemovePeer(r.Context(), r.Param("id"), r.Param("address"))
}

func (s *Server) transferLeadership(r *httpapi.Request) (struct{}, error) {
	return struct{}{}, s.Cluster.TransferLeadership(r.Context(), r.Param("id"), r.Param("address"))
}

// autopilotView adds what only Nomad Enterprise sets.
type autopilotView struct {
	*model.AutopilotConfig
	EnableRedundancyZones, DisableUpgradeMigration, EnableCustomUpgrades bool
}

func (s *Server) showAutopilot() autopilotView {
	return autopilotView{AutopilotConfig: s.Cluster.AutopilotConfig()}
}

// setAutopilot changes the settings that the body names. With ?cas it answers whether they were still current.
func (s *Server) setAutopilot(r *httpapi.Request) (bool, error) {
	config := *s.Cluster.AutopilotConfig()
	cas, err := r.Uint("cas")
	if err := errors.Join(err, r.Decode(&config)); err != nil {
		return false, err
	}
	if config.LastContactThreshold <= 0 || config.ServerStabilizationTime < 0 {
		return false, httpapi.BadRequest("LastContactThreshold must be positive, and ServerStabilizationTime not negative")
	}
	cmd := state.SetAutopilot{Config: &config}
	if r.Param("cas") != "" {
		cmd.CAS = &cas
	}
	result, err := s.Cluster.Commit(r.Context(), cmd)
	r.Index = result.Index
	if errors.Is(err, state.ErrConflict) {
		return false, nil
	}
	return true, err
}

// health answers 429 for an unhealthy cluster, which is what Nomad's checks look for.
func (s *Server) health(w http.ResponseWriter, r *httpapi.Request) error {
	health := s.Cluster.Health()
	if !health.Healthy {
		return r.Reply(w, http.StatusTooManyRequests, health)
	}
	return r.Reply(w, http.StatusOK, health)
}

func (s *Server) saveSnapshot(w http.ResponseWriter, _ *httpapi.Request) error {
	// The digest goes in a header, so the archive is made before it is sent.
	archive, err := s.Cluster.Spool()
	if err != nil {
		return err
	}
	defer archive.Close()
	digest := sha256.New()
	index, err := s.Cluster.Save(io.MultiWriter(archive, digest))
	if err != nil {
		return err
	}
	size, err := archive.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/gzip")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	w.Header().Set("Digest", "sha-256="+base64.StdEncoding.EncodeToString(digest.Sum(nil)))
	w.Header().Set("X-Nomad-Index", strconv.FormatUint(index, 10))
	_, _ = io.Copy(w, io.NewSectionReader(archive, 0, size)) // a caller that has left needs no answer
	return nil
}

func (s *Server) restoreSnapshot(r *httpapi.Request) (struct{}, error) {
	withoutKeys, err := r.Bool("without_keys", false)
	if err != nil {
		return struct{}{}, err
	}
	check := func(restored state.ReadTx) error {
		// Losing the keys must cost only the secrets, and not the jobs, queues, tokens and usage beside them.
		if withoutKeys {
			return nil
		}
		return s.keyring.CheckRestorable(restored)
	}
	return struct{}{}, s.Cluster.Restore(r.Context(), r.Body, check)
}

// ToAgent passes a request on to the node or server that it names, and reports
// whether it did. It does not if that is this server.
func (s *Server) ToAgent(w http.ResponseWriter, r *httpapi.Request) (bool, error) {
	if region := r.Param("region"); !s.Cluster.IsHere(region) {
		s.Cluster.ToRegion(w, r.Request, region)
		return true, nil
	}
	if name := r.Param("server_id"); name != "" {
		return s.Cluster.ToServer(w, r.Request, name)
	}
	if r.Param("node_id") == "" {
		return false, nil
	}
	err := s.api.ToNode(w, r.Request, r.Param("node_id"))
	return err == nil, err
}
