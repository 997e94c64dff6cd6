package ui

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// tokenCookie has the port in its name, since browsers share a host's cookies between its ports.
func (v *visit) tokenCookie() string {
	return "caravan-token" + (&url.URL{Host: v.r.Host}).Port()
}

func (v *visit) identify() error {
	if !v.HasACLs() {
		v.rights = acl.Unrestricted
		return nil
	}
	token := v.cookie(v.tokenCookie())
	rights, err := v.server.Authenticate(v.ctx, token)
	if errors.Is(err, acl.ErrDenied) { // it has expired or was revoked
		token = ""
		rights, err = v.server.Authenticate(v.ctx, token)
	}
	if err == nil {
		v.rights, v.api = rights, v.api.WithToken(token)
	}
	return err
}

// HasACLs reports whether there is anything to sign in to.
func (v *visit) HasACLs() bool { return v.server.Authenticate != nil }

// Anonymous reports whether the visitor could sign in and has not.
func (v *visit) Anonymous() bool { return v.HasACLs() && v.rights.Accessor == "" }

// keepToken stores a token until the browser closes, or with an empty one forgets it.
// The cookie names no path, so the browser picks /ui under whatever prefix it sees.
func (v *visit) keepToken(secret string) {
	cookie := &http.Cookie{
		Name: v.tokenCookie(), Value: secret, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(v.r.Header.Get("Origin"), "https:"),
	}
	if secret == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(v.w, cookie)
}

type account struct {
	*visit
	Token   *model.ACLToken
	Problem string
}

func signInPage(v *visit) (err error) {
	if v.query.Has("ott") && v.HasACLs() {
		token, err := v.api.ExchangeOneTimeToken(v.ctx, v.Param("ott"))
		v.query.Del("ott")
		return v.admit(token, err, "This sign-in link has expired or was already used.")
	}
	page := account{visit: v}
	if v.Still = true; v.HasACLs() && !v.Anonymous() {
		if page.Token, err = optional(v.api.InRegion("").OwnToken().Get(v.ctx)); err != nil {
			return err
		}
	}
	return v.render(http.StatusOK, "sign-in", page)
}

func signIn(v *visit) error {
	token, err := v.server.api.WithToken(strings.TrimSpace(v.field("token"))).OwnToken().Get(v.ctx)
	return v.admit(token, err, "The cluster does not know this token, or it has expired. Use its secret ID, not its accessor ID.")
}

// admit signs the visitor in with a token that the API has vouched for, or asks again.
func (v *visit) admit(token *model.ACLToken, err error, problem string) error {
	if errors.Is(err, api.ErrPermission) || errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrInvalid) {
		v.Still = true
		return v.render(http.StatusForbidden, "sign-in", account{visit: v, Problem: problem})
	} else if err != nil {
		return err
	}
	v.keepToken(token.SecretID)
	// The root comes first, so whatever "next" says, it is a path on this host.
	v.redirect(strings.TrimLeft(v.Param("next"), `./\`))
	return nil
}

func signOut(v *visit) (string, error) {
	v.keepToken("")
	return v.links.to("sign-in"), nil
}
