package ui

import (
	"fmt"
	"io"
	"net/http"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"
)

// inProcess returns a client that calls a handler with no socket between them, so
// the UI needs no certificate of its own. Replies are streamed.
func inProcess(handler http.Handler, log hclog.Logger) *http.Client {
	return &http.Client{
		Transport:     handlerTransport{handler, log},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type handlerTransport struct {
	handler http.Handler
	log     hclog.Logger
}

func (t handlerTransport) RoundTrip(out *http.Request) (*http.Response, error) {
	in := out.Clone(out.Context())
	in.URL.Scheme, in.URL.Host = "", ""
	in.RequestURI = in.URL.RequestURI()
	if in.Body == nil {
		in.Body = http.NoBody
	}
	body, writer := io.Pipe()
	reply := &pipedReply{header: http.Header{}, body: writer, begun: make(chan struct{}), response: http.Response{Body: body, ContentLength: -1}}
	// It ends with the handler, which ends with the request's context or when the body is closed.
	go func() {
		defer func() {
			// As under a real server, a handler that panics ends one request and not the agent.
			if cause := recover(); cause != nil {
				if cause != http.ErrAbortHandler { //nolint:errorlint // a panic's value is not wrapped
					t.log.Error("a handler panicked", "path", in.URL.Path, "cause", cause, "stack", string(debug.Stack()))
				}
				reply.WriteHeader(http.StatusInternalServerError)
				writer.CloseWithError(fmt.Errorf("the reply broke off: %v", cause))
			}
			// A handler whose request is cancelled just returns, and what it leaves is no whole reply.
			writer.CloseWithError(in.Context().Err())
			reply.WriteHeader(http.StatusOK)
		}()
		t.handler.ServeHTTP(reply, in)
	}()
	select {
	case <-reply.begun:
		return &reply.response, nil
	case <-in.Context().Done():
		body.Close()
		return nil, in.Context().Err()
	}
}

// pipedReply is an [http.ResponseWriter] whose other end is an [http.Response].
type pipedReply struct {
	header   http.Header
	body     io.Writer
	begun    chan struct{}
	response http.Response
}

func (p *pipedReply) Header() http.Header { return p.header }

func (p *pipedReply) WriteHeader(status int) {
	if p.response.StatusCode == 0 {
		p.response.StatusCode, p.response.Header = status, p.header.Clone()
		close(p.begun)
	}
}

func (p *pipedReply) Write(data []byte) (int, error) {
	p.Flush()
	return p.body.Write(data)
}

func (p *pipedReply) Flush() { p.WriteHeader(http.StatusOK) }
