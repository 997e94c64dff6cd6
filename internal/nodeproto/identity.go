package nodeproto

import "net/http"

// The headers that bind a request to its node. They survive forwarding to the leader.
const (
	HeaderNodeID = "X-Caravan-Node"
	HeaderSecret = "X-Caravan-Node-Secret"
)

// NewClient returns a client that speaks for one node.
func NewClient(transport http.RoundTripper, nodeID, secret string) *Client {
	return &Client{Transport: identified{transport, nodeID, secret}}
}

type identified struct {
	next           http.RoundTripper
	nodeID, secret string
}

func (t identified) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set(HeaderNodeID, t.nodeID) // the request is the Client's own
	r.Header.Set(HeaderSecret, t.secret)
	return t.next.RoundTrip(r)
}
