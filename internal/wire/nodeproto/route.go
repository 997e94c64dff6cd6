// Package nodeproto is what a node says to the servers: HTTP requests inside
// the session that the node opened to the RPC port.
//
// Invariants:
//   - Every request names its node, session and cluster, and carries the node's secret.
//   - Every request may be repeated, so a caller retries whatever fails.
//   - Fields are only ever added, so that agents of different releases work together.
package nodeproto

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// StatusUnknownNode is the answer to a node that must register (again).
const StatusUnknownNode = http.StatusGone

// ErrUnknownNode matches the error of a call that got [StatusUnknownNode].
var ErrUnknownNode = errors.New("the node is not registered")

// Route is one operation: a POST of a Request, answered with a Reply.
type Route[Request, Reply any] struct{ Path string }

// Pattern returns the route as [http.ServeMux] takes it.
func (r Route[Request, Reply]) Pattern() string { return http.MethodPost + " " + r.Path }

var answers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Call makes one attempt at the operation.
func (r Route[Request, Reply]) Call(ctx context.Context, c *Client, request *Request) (*Reply, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	stream, err := c.open(ctx, http.MethodPost, r.Path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	answer := answers.Get().(*bytes.Buffer)
	defer answers.Put(answer)
	answer.Reset()
	// Reading to the end lets the transport use the stream again.
	if _, err = answer.ReadFrom(stream); err != nil {
		return nil, fmt.Errorf("reading the reply to %s: %w", r.Path, err)
	}
	reply := new(Reply)
	if answer.Len() == 0 {
		return reply, nil
	}
	if err := json.Unmarshal(answer.Bytes(), reply); err != nil {
		return nil, fmt.Errorf("decoding the reply to %s: %w", r.Path, err)
	}
	return reply, nil
}

// Client speaks for one node.
type Client struct {
	// Transport picks the server, whatever host the URL names.
	Transport http.RoundTripper
}

// StatusError is a server's refusal.
type StatusError struct {
	Code    int
	Message string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("server answered %d: %s", e.Code, e.Message)
}

// Is lets [errors.Is] find [ErrUnknownNode].
func (e *StatusError) Is(target error) bool {
	return target == ErrUnknownNode && e.Code == StatusUnknownNode
}

// StatusOf returns the code with which a server refused a call, or zero.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		return refusal.Code
	}
	return 0
}

// Refused reports whether the servers understood a call and said no, so that repeating it is useless.
func Refused(err error) bool {
	return StatusOf(err) == http.StatusBadRequest || StatusOf(err) == http.StatusForbidden
}

const maxErrorBytes = 4096

func (c *Client) open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://server"+path, body)
	if err != nil {
		return nil, err
	}
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	message, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // the code says enough without it
	return nil, &StatusError{Code: resp.StatusCode, Message: strings.TrimSpace(string(message))}
}
