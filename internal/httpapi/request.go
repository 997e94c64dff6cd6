package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// The limits of a request's body. A few bytes of JSON can stand for a large
// struct, so its objects and lists are counted as well.
const (
	DefaultMaxBody = 8 << 20
	MaxJSONDepth   = 64
	MaxJSONValues  = 200_000
)

// Request is an HTTP request whose sender has been identified.
type Request struct {
	*http.Request
	ACL *acl.ACL
	// Namespace is the one in the URL, or the default.
	Namespace string
	// Index is the Raft index that the reply reflects. Handlers raise it.
	Index uint64

	route     *Route
	params    url.Values
	body      []byte
	unchecked bool // the handler has yet to check the scope
}

func newRequest(w http.ResponseWriter, req *http.Request, route *Route) *Request {
	r := &Request{Request: req, route: route}
	if req.URL.RawQuery != "" {
		r.params = req.URL.Query()
	}
	if req.ContentLength < 0 {
		req.Body = http.MaxBytesReader(w, req.Body, route.MaxBody)
	}
	r.Namespace = cmp.Or(r.Param("namespace"), model.DefaultNamespace)
	return r
}

// redirected returns the request as it would have been sent to another region.
func (r *Request) redirected(region string) *Request {
	moved := *r
	moved.Request = r.Clone(r.Context())
	moved.Body = io.NopCloser(bytes.NewReader(r.body))
	params := moved.URL.Query()
	params.Set("region", region)
	moved.URL.RawQuery = params.Encode()
	return &moved
}

// Token returns the secret that the caller presented, if any.
func (r *Request) Token() string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return strings.TrimSpace(r.Header.Get("X-Nomad-Token"))
}

// Permit refuses a caller who lacks the route's capability in scope, which is
// the namespace, queue, pool or variable that the request turned out to be about.
func (r *Request) Permit(scope string) error {
	r.unchecked = false
	return r.Require(scope, r.route.Need)
}

// Permits is Permit for a handler that leaves things out rather than refuse.
func (r *Request) Permits(scope string) bool {
	r.unchecked = false
	return r.ACL.Allows(scope, r.route.Need)
}

// Require refuses a caller who lacks a capability that only some requests need.
func (r *Request) Require(scope string, need acl.Capability) error {
	return r.refuseUnless(r.ACL.Allows(scope, need), need, scope)
}

func (r *Request) refuseUnless(allowed bool, need acl.Capability, scope string) error {
	switch {
	case allowed:
		return nil
	case scope == "" || need&(acl.AnyInNamespace|acl.AnyOnVariable|acl.AnyOnPool|acl.AnyOnQueue) == 0:
		return fmt.Errorf("%w: this needs %v", acl.ErrDenied, need)
	}
	return fmt.Errorf("%w: this needs %v for %q", acl.ErrDenied, need, scope)
}

// AllNamespaces reports whether the request is for every namespace.
func (r *Request) AllNamespaces() bool { return r.Namespace == model.AllNamespaces }

// Param returns a query parameter, or "".
func (r *Request) Param(name string) string { return r.params.Get(name) }

// Flag reports whether a query parameter is present and not false.
func (r *Request) Flag(name string) bool {
	on, err := strconv.ParseBool(r.Param(name))
	return on || err != nil && r.params.Has(name)
}

// Bool returns a query parameter that must be true or false if it is given.
func (r *Request) Bool(name string, otherwise bool) (bool, error) {
	return param(r, name, otherwise, "true or false", strconv.ParseBool)
}

// Uint returns a query parameter that must be a whole number, or zero if it is not given.
func (r *Request) Uint(name string) (uint64, error) {
	return param(r, name, 0, "a whole number", func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 63) })
}

func param[T any](r *Request, name string, otherwise T, want string, parse func(string) (T, error)) (T, error) {
	text := r.Param(name)
	if text == "" {
		return otherwise, nil
	}
	value, err := parse(text)
	if err != nil {
		return value, BadRequest("the parameter %s must be %s, not %q", name, want, text)
	}
	return value, nil
}

// Decode reads the body as JSON. An empty body leaves v as it is.
func (r *Request) Decode(v any) error {
	// A length that is only claimed earns no more memory than a typical body.
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 64<<10)+bytes.MinRead))
	if _, err := buffer.ReadFrom(r.Body); err != nil {
		if _, over := errors.AsType[*http.MaxBytesError](err); over {
			return err
		}
		return BadRequest("reading the request: %w", err)
	}
	r.body = buffer.Bytes()
	text := bytes.TrimSpace(bytes.TrimPrefix(r.body, []byte("\uFEFF")))
	if len(text) == 0 {
		return nil
	}
	if err := checkShape(text); err != nil {
		return err
	}
	if err := json.Unmarshal(text, v); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return BadRequest("invalid JSON on line %d: %w", bytes.Count(text[:syntax.Offset], []byte("\n"))+1, err)
		}
		return BadRequest("invalid JSON: %w", err)
	}
	return nil
}

// checkShape applies the limits of depth and count before anything is built.
func checkShape(text []byte) error {
	depth, values := 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			if depth++; depth > MaxJSONDepth {
				return BadRequest("the request is nested more than %d deep", MaxJSONDepth)
			}
			if values++; values > MaxJSONValues {
				return BadRequest("the request has more than %d objects and lists", MaxJSONValues)
			}
		case '}', ']':
			depth--
		}
	}
	return nil
}
