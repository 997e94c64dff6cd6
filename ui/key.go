package ui

import (
	"context"
	"net/http"
	"regexp"
	"strings"
)

// Browsers send a host's cookies to all its ports, and any account or job may listen on one. So the
// cookie holds only half of a session's secret. The other half, its key, is in the address of each
// page, as in /ui/~KEY/jobs, which no other origin learns. static/session.js keeps the key in the
// origin's own storage, and adds it to an address that lacks it.

// keyedRoot matches /ui/ with a key after it.
var keyedRoot = regexp.MustCompile(`/ui/~([A-Z2-7]+)/`)

type keyOfRequest struct{}

// takeKey moves the key, if there is one, from a request's path to its context.
func takeKey(r *http.Request) *http.Request {
	match := keyedRoot.FindStringSubmatch(r.URL.Path)
	if match == nil || !strings.HasPrefix(r.URL.EscapedPath(), match[0]) {
		return r
	}
	r = r.Clone(context.WithValue(r.Context(), keyOfRequest{}, match[1]))
	r.URL.Path = strings.Replace(r.URL.Path, match[0], "/ui/", 1)
	r.URL.RawPath = strings.Replace(r.URL.RawPath, match[0], "/ui/", 1)
	return r
}

// key is the one in the page's address, or empty.
func (v *visit) key() string {
	key, _ := v.r.Context().Value(keyOfRequest{}).(string)
	return key
}

// withoutKey wraps a handler that sets a cookie. A browser scopes that to the folder that it came
// from, so a request under a key is sent to /ui/ itself first.
func withoutKey(handler func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if v.key() == "" {
			return handler(v)
		}
		v.w.Header().Set("Location", v.Root()+"../"+v.With())
		v.w.WriteHeader(http.StatusTemporaryRedirect) // which keeps a posted form
		return nil
	}
}

// Session tells static/session.js what to do with the key: "open" to store or check the page's, "sought" to
// try the stored one, or empty. In the answer to a form, "lost" has it keep what was typed and sign in again.
func (v *visit) Session() string {
	switch {
	case v.session != "":
		return "open"
	case v.sessionLost() && v.r.Method == http.MethodPost:
		return "lost"
	case v.Anonymous() && v.r.Method == http.MethodGet && !v.signInFailed && v.cookie(v.cookieName("session")) != "":
		return "sought"
	}
	return ""
}
