package httpapi

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// Request is an HTTP request whose sender has been identified.
type Request struct {
	*http.Request
	ACL *acl.ACL
	// Namespace is the one in the URL, or the default.
	Namespace string
	// Index is the Raft index that the reply reflects. Handlers raise it.
	Index uint64
	// Job is the one that the caller was last permitted to use, if any.
	Job *model.Job

	route     *Route
	params    url.Values
	body      []byte
	unchecked bool // the handler has yet to check the scope
}

func newRequest(req *http.Request, route *Route) *Request {
	r := &Request{Request: req, route: route}
	if req.URL.RawQuery != "" {
		r.params = req.URL.Query()
	}
	r.Namespace = cmp.Or(r.Param("namespace"), model.DefaultNamespace)
	return r
}

// Resend returns the request, with any body that was decoded, addressed to region.
func (r *Request) Resend(region string) *http.Request {
	again := r.Clone(r.Context())
	if r.body != nil {
		again.Body, again.ContentLength = io.NopCloser(bytes.NewReader(r.body)), int64(len(r.body))
	}
	params := again.URL.Query()
	params.Set("region", region)
	again.URL.RawQuery = params.Encode()
	return again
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
	return r.Require(scope, r.route.needThroughout())
}

// Permits is Permit for a handler that leaves things out rather than refuse.
func (r *Request) Permits(scope string) bool {
	r.unchecked = false
	return r.ACL.Allows(scope, r.route.needThroughout())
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

// Time returns a query parameter that must be a time as in RFC 3339, or zero if it is not given.
func (r *Request) Time(name string) (time.Time, error) {
	return param(r, name, time.Time{}, "a time such as 2030-01-31T12:00:00Z", func(s string) (time.Time, error) { return time.Parse(time.RFC3339, s) })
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
