package nodeproto

import "net/http"

// The headers that bind a request to its node. They survive forwarding to the leader.
const (
	HeaderNodeID  = "X-Caravan-Node"
	HeaderSecret  = "X-Caravan-Node-Secret"
	HeaderSession = "X-Caravan-Node-Session"
	HeaderCluster = "X-Caravan-Cluster"
)

// Caller is who a request comes from.
type Caller struct {
	NodeID, Secret string
	// Session is new at each start of the agent. It tells a restart from a second
	// machine with a copy of the node's state.
	Session string
	// ClusterID, unless nil, returns the cluster that the node belongs to, or nothing.
	ClusterID func() string
}

// NewClient returns a client that speaks for one node.
func NewClient(transport http.RoundTripper, caller Caller) *Client {
	return &Client{Transport: identified{transport, caller}}
}

type identified struct {
	next http.RoundTripper
	Caller
}

func (t identified) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set(HeaderNodeID, t.NodeID) // the request is the Client's own
	r.Header.Set(HeaderSecret, t.Secret)
	r.Header.Set(HeaderSession, t.Session)
	if t.ClusterID != nil {
		r.Header.Set(HeaderCluster, t.ClusterID())
	}
	return t.next.RoundTrip(r)
}
