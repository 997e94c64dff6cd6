package model

import "time"

// Member is a server in the gossip pool, which spans all regions.
type Member struct {
	Name        string // the agent's name, a dot, and its region
	Addr        string
	Port        uint16
	Tags        map[string]string
	Status      string // "alive", "leaving", "left" or "failed"
	ProtocolMin uint8
	ProtocolMax uint8
	ProtocolCur uint8
	DelegateMin uint8
	DelegateMax uint8
	DelegateCur uint8
	// Silent marks a server that is "alive" and did not answer a probe just now.
	Silent bool `json:",omitempty"`
}

// Members is the gossip pool as one server sees it.
type Members struct {
	ServerName   string
	ServerRegion string
	ServerDC     string
	Members      []*Member
}

// JoinReply says how many of the addresses given were joined.
type JoinReply struct {
	Joined int    `json:"num_joined"`
	Error  string `json:"error"`
}

// GossipKey is a base64 key for gossip encryption.
type GossipKey struct{ Key string }

// GossipKeyring counts the servers that hold each key, out of NumNodes.
type GossipKeyring struct {
	Messages map[string]string // by member name
	Keys     map[string]int
	NumNodes int
}

// RaftServer is a server in a region's Raft configuration.
type RaftServer struct {
	ID           string
	Node         string
	Address      string
	Leader       bool
	Voter        bool
	RaftProtocol string
}

// RaftConfiguration lists the servers that replicate a region's log.
type RaftConfiguration struct {
	Servers []*RaftServer
	Index   uint64
}

// TextDuration is a duration that JSON writes as text, such as "10s".
type TextDuration time.Duration

func (d TextDuration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d TextDuration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *TextDuration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = TextDuration(parsed)
	return err
}

// AutopilotConfig says when servers are promoted to voters, and when they are removed.
type AutopilotConfig struct {
	CleanupDeadServers      bool         `hcl:"cleanup_dead_servers,optional"`
	LastContactThreshold    TextDuration `hcl:"last_contact_threshold,optional"`
	MaxTrailingLogs         uint64       `hcl:"max_trailing_logs,optional"`
	MinQuorum               uint         `hcl:"min_quorum,optional"`
	ServerStabilizationTime TextDuration `hcl:"server_stabilization_time,optional"`
	CreateIndex             uint64       `model:"server"`
	ModifyIndex             uint64       `model:"server"`
}

// ServerHealth is autopilot's opinion of one server.
type ServerHealth struct {
	ID          string
	Name        string
	Address     string
	SerfStatus  string
	Version     string
	Leader      bool
	LastContact TextDuration
	LastTerm    uint64
	LastIndex   uint64
	Healthy     bool
	Voter       bool
	StableSince time.Time
}

// ClusterHealth is autopilot's opinion of a region's servers.
type ClusterHealth struct {
	Healthy bool
	// FailureTolerance is how many more servers may fail without an outage.
	FailureTolerance int
	Servers          []ServerHealth
}

// AgentSelf describes the agent that answers.
type AgentSelf struct {
	Config map[string]any               `json:"config"`
	Member Member                       `json:"member"`
	Stats  map[string]map[string]string `json:"stats"`
}

// AgentHealth has an entry for each role that the agent has.
type AgentHealth struct {
	Client *RoleHealth `json:"client,omitempty"`
	Server *RoleHealth `json:"server,omitempty"`
}

// RoleHealth says whether an agent works as a client, or as a server.
type RoleHealth struct {
	OK      bool   `json:"ok"`
	Message string `json:"message"`
}
