package transport

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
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
	// HeaderNoLeader marks the reply of a server that gave up waiting for a leader, or cannot keep up with it.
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

// Replay lets a request be attempted more than once, by keeping its body as the
// attempts read it. So nothing is read that no handler wants.
type Replay struct {
	request *http.Request

	mu   sync.Mutex // a failed attempt may still be reading
	kept []byte
	lost bool // more was read than is kept
}

// NewReplay prepares to repeat r.
func NewReplay(r *http.Request) *Replay { return &Replay{request: r} }

// Next returns the request for another attempt, or nil if its body was too long to keep.
func (p *Replay) Next() *http.Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lost {
		return nil
	}
	next := *p.request
	if next.ContentLength != 0 {
		next.Body = io.NopCloser(&replayed{Replay: p})
	}
	return &next
}

type replayed struct {
	*Replay
	offset int
}

func (r *replayed) Read(b []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.offset < len(r.kept):
		n = copy(b, r.kept[r.offset:])
	case int64(r.offset) == r.request.ContentLength: // the server may have closed the body by now
		err = io.EOF
	default:
		n, err = r.request.Body.Read(b)
		r.lost = r.lost || r.offset+n > maxReplayBytes
		if !r.lost {
			r.kept = append(r.kept, b[:n]...)
		}
	}
	r.offset += n
	return n, err
}
