package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// The kinds of refusal that callers act on. Match them with [errors.Is].
var (
	ErrInvalid    = errors.New("invalid request")
	ErrPermission = errors.New("permission denied")
	ErrNotFound   = errors.New("not found")
	ErrConflict   = errors.New("conflict")
)

var kinds = map[int]error{
	http.StatusBadRequest: ErrInvalid,
	http.StatusForbidden:  ErrPermission,
	http.StatusNotFound:   ErrNotFound,
	http.StatusConflict:   ErrConflict,
}

// Error is a reply with a status other than 2xx.
type Error struct {
	StatusCode int
	// Message is the body of the reply.
	Message string
}

// Error returns the server's message, or the status if there was none.
func (e *Error) Error() string {
	if e.Message == "" {
		return fmt.Sprintf("the agent answered %d %s", e.StatusCode, http.StatusText(e.StatusCode))
	}
	return e.Message
}

// Unwrap returns the kind of refusal, or nil.
func (e *Error) Unwrap() error { return kinds[e.StatusCode] }

// maxErrorBytes bounds what is kept of a reply that may not come from an agent at all.
const maxErrorBytes = 1 << 20

func errorOf(resp *http.Response) *Error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // the status is news enough
	return &Error{resp.StatusCode, strings.TrimSpace(string(body))}
}
