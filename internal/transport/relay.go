package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
)

// Agents talk to each other in headers with this prefix. [Relay] removes those
// that it is not told to set, so a caller cannot pass for an agent.
const hopPrefix = "X-Caravan-Hop-"

const (
	// HeaderRequestID is the same on every attempt at one request.
	HeaderRequestID = hopPrefix + "Request"
	// HeaderForLeader marks a request that must not be forwarded again.
	HeaderForLeader = hopPrefix + "Leader"
	// HeaderForNode holds the encoded [Identity] of the node that a request is for.
	HeaderForNode = hopPrefix + "Node"
	// HeaderNoLeader marks the reply of a server that gave up waiting for a leader.
	HeaderNoLeader = hopPrefix + "No-Leader"

	headerMisdirected = hopPrefix + "Misdirected"
)

// ErrMisdirected is the error of a relayed request that was answered with [Misdirected].
var ErrMisdirected = errors.New("the request reached the wrong server")

// Misdirected tells the server that relayed a request to try elsewhere.
func Misdirected(w http.ResponseWriter) {
	w.Header().Set(headerMisdirected, "true")
	w.WriteHeader(http.StatusMisdirectedRequest)
}

// quiet drops the proxy's only message, that a stream was cut, which its reader sees too.
var quiet = log.New(io.Discard, "", 0)

// Relay passes r on through to with the headers of hop, and copies the reply,
// stream or websocket to w. It gives up if abort is closed before the reply
// begins. After an error nothing has been written.
func Relay(w http.ResponseWriter, r *http.Request, to http.RoundTripper, hop map[string]string, abort <-chan struct{}) (err error) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	answered := make(chan struct{})
	if abort != nil {
		go func() {
			select {
			case <-abort:
				cancel()
			case <-answered:
			case <-ctx.Done():
			}
		}()
	}
	proxy := httputil.ReverseProxy{
		Transport: to,
		ErrorLog:  quiet,
		Rewrite: func(p *httputil.ProxyRequest) {
			for name := range p.Out.Header {
				if strings.HasPrefix(name, hopPrefix) {
					delete(p.Out.Header, name)
				}
			}
			for name, value := range hop {
				p.Out.Header.Set(name, value)
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			if resp.Header.Get(headerMisdirected) != "" {
				return ErrMisdirected
			}
			close(answered)
			for name := range resp.Header {
				delete(w.Header(), name) // the proxy adds to what is there
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
	return err
}

// maxReplayBytes is above any job's size. Only snapshots are larger.
const maxReplayBytes = 16 << 20

// Replay lets a request be attempted more than once.
type Replay struct {
	request *http.Request
	head    []byte
	begun   bool // the part of a long body that was not kept has been read from
}

// NewReplay keeps the body of r, or the start of a very long one.
func NewReplay(r *http.Request) (*Replay, error) {
	if r.Body == nil || r.Body == http.NoBody {
		return &Replay{request: r}, nil
	}
	head, err := io.ReadAll(io.LimitReader(r.Body, maxReplayBytes))
	return &Replay{request: r, head: head}, err
}

// Next returns the request for another attempt, or nil if its body was too long to repeat.
func (p *Replay) Next() *http.Request {
	if p.begun {
		return nil
	}
	next := *p.request
	var body io.Reader = bytes.NewReader(p.head)
	switch len(p.head) {
	case 0:
		next.Body, next.ContentLength, next.TransferEncoding = http.NoBody, 0, nil
		return &next
	case maxReplayBytes:
		body, p.begun = io.MultiReader(body, p.request.Body), true
	}
	next.Body = io.NopCloser(body)
	return &next
}
