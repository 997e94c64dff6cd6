package ui

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

const (
	// sessionCheck is how long an open stream may outlast its session.
	sessionCheck = 2 * time.Second
	// copyPatience is how long a new global token or session may take to reach this region.
	copyPatience = 5 * time.Second
)

// cookieName has the port in it, since browsers share a host's cookies between its ports.
func (v *visit) cookieName(purpose string) string {
	return "caravan-" + purpose + (&url.URL{Host: v.r.Host}).Port()
}

// setCookie stores a value until the browser closes, or with an empty one forgets it.
// The cookie names no path, so the browser picks /ui under whatever prefix it sees.
func (v *visit) setCookie(purpose, value string) {
	cookie := &http.Cookie{Name: v.cookieName(purpose), Value: value, HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: v.overHTTPS()}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(v.w, cookie)
}

func (v *visit) overHTTPS() bool {
	return v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(v.r.Header.Get("Origin"), "https:")
}

func (v *visit) identify() error {
	if !v.HasACLs() {
		v.rights = acl.Unrestricted
		return nil
	}
	if cookie := v.cookie(v.cookieName("session")); cookie != "" && v.key() != "" {
		v.session = model.SessionPrefix + v.server.seal.open(cookie) + v.key() // the key alone names no session
	}
	rights, err := v.server.Authenticate(v.ctx, v.session)
	if errors.Is(err, acl.ErrDenied) { // it has ended, or its token has
		v.session, v.ended = "", v.session != ""
		rights, err = v.server.Authenticate(v.ctx, "")
	}
	if err == nil {
		v.rights, v.api = rights, v.api.WithToken(v.session)
	}
	return err
}

var errSessionEnded = refusal(http.StatusForbidden, "Your session has ended: its token has expired or was revoked, or you signed out. Sign in again.")

// outlastSessions has the routes that answer a visitor whose session is lost. The editor refuses them
// itself, so as to keep their text.
var outlastSessions = []string{
	"GET /sign-in", "POST /sign-in", "GET /sign-in-with", "GET /" + callbackPage, "GET /signed-in", "POST /sign-out", "GET /pulse", "POST /jobs/run",
}

// sessionLost reports whether the visitor takes themselves for signed in, and is not. They must be told:
// as the anonymous user they would see an empty cluster, or act under another name.
func (v *visit) sessionLost() bool {
	return v.ended || v.Anonymous() && v.key() != "" && v.r.Method == http.MethodPost
}

// endWithSession ends the visit's context when its session does. The caller must call stop.
func (v *visit) endWithSession() (stop func()) {
	if v.session == "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(v.ctx)
	v.ctx = ctx
	watching := make(chan struct{})
	go func(session string) {
		defer close(watching)
		defer cancel()
		for pace.Sleep(ctx, sessionCheck) {
			if _, err := v.server.Authenticate(ctx, session); errors.Is(err, acl.ErrDenied) {
				return
			}
		}
	}(v.session)
	return func() {
		cancel()
		<-watching
	}
}

// HasACLs reports whether there is anything to sign in to.
func (v *visit) HasACLs() bool { return v.server.Authenticate != nil }

// Anonymous reports whether the visitor could sign in and has not.
func (v *visit) Anonymous() bool { return v.HasACLs() && v.rights.Accessor == "" }

// User is the visitor's name, if they have one.
func (v *visit) User() string { return v.rights.User }

type account struct {
	*visit
	Token *model.ACLToken
	// Providers are the auth methods that a browser can sign in with.
	Providers []*model.AuthMethod
	Problem   string
	// Notice says why the visitor is no longer signed in.
	Notice string
}

// Onward leads to the page that was asked for, without the key of the session that has ended.
func (a account) Onward() string { return "../" + a.next() }

func signInPage(v *visit) error {
	switch {
	case v.query.Has("ott") && v.HasACLs():
		return withoutKey(followSignInLink)(v)
	case v.session != "" && v.query.Has("next"): // the visitor was sent here for lack of the key
		v.redirect(v.next())
		return nil
	}
	return v.showSignIn(http.StatusOK, "")
}

// next is the page to go to once signed in. The root is put before it, so it is a path on this host.
// One that could lead under another session's key, as a/../../~KEY/ does, is dropped.
func (v *visit) next() string {
	next := strings.TrimLeft(v.Param("next"), `./\`)
	if path, _, _ := strings.Cut(next, "?"); strings.Contains(path, "~") {
		return ""
	}
	return next
}

func (v *visit) showSignIn(status int, problem string) (err error) {
	page := account{visit: v, Problem: problem}
	v.Still, v.signInFailed = true, problem != ""
	if v.ended && v.query.Has("out") {
		page.Notice = "You have signed out."
	} else if v.ended {
		page.Notice = errSessionEnded.Error()
	}
	if v.HasACLs() && !v.Anonymous() && problem == "" {
		page.Token, err = optional(v.api.InRegion("").OwnToken().Get(v.ctx))
	} else if v.HasACLs() {
		page.Providers, err = v.server.api.AuthMethods().Get(v.ctx)
		page.Providers = slices.DeleteFunc(page.Providers, func(m *model.AuthMethod) bool { return m.Type != model.AuthOIDC })
	}
	if err != nil {
		return err
	}
	return v.render(status, "sign-in", page)
}

func signIn(v *visit) error {
	if v.r.PostForm.Has("one-time") {
		return confirmSignIn(v)
	}
	token, err := v.server.api.WithToken(strings.TrimSpace(v.field("token"))).OwnToken().Get(v.ctx)
	return v.admit(token, err, "The cluster does not know this token, or it has expired. Use its secret ID, not its accessor ID.")
}

// admit opens a session for a token that the API has vouched for, or asks again.
func (v *visit) admit(token *model.ACLToken, err error, problem string) error {
	var session model.SessionResponse
	if err == nil {
		v.awaitCopy(token.SecretID)
		session, err = api.Put[model.SessionResponse](v.ctx, v.server.api.WithToken(token.SecretID), api.V1("acl", "session"), nil)
	}
	if isRefusal(err) {
		return v.showSignIn(http.StatusForbidden, problem)
	} else if err != nil {
		return err
	}
	v.awaitCopy(session.Secret)
	secret := strings.TrimPrefix(session.Secret, model.SessionPrefix)
	half, key := secret[:len(secret)/2], secret[len(secret)/2:]
	v.setCookie("session", v.server.seal.close(half))
	v.redirect("~" + key + "/" + v.next())
	return nil
}

// isRefusal tells a secret that the API does not take from a failure to ask it.
func isRefusal(err error) bool {
	return errors.Is(err, api.ErrPermission) || errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrInvalid)
}

// awaitCopy waits for this region to know a secret, which the authoritative region may have just made.
func (v *visit) awaitCopy(secret string) {
	ctx, cancel := context.WithTimeout(v.ctx, copyPatience)
	defer cancel()
	for retry := new(pace.Backoff); secret != ""; {
		if _, err := v.server.Authenticate(ctx, secret); !errors.Is(err, acl.ErrDenied) || !retry.Wait(ctx) {
			return
		}
	}
}

func signOut(v *visit) (string, error) {
	if v.session != "" {
		if err := v.server.api.WithToken(v.session).LogOut(v.r.Context()); err != nil {
			return "", err
		}
	}
	// The cookie stays, and opens nothing. Only a page without a key could remove it.
	return v.links.to("sign-in", "out", "true"), nil
}
