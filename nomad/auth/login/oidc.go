package login

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/caravan-scheduler/nomad/api/model"
)

// attemptLife is how long a user has to sign in at their provider.
const attemptLife = 10 * time.Minute

// attempt is one OIDC login. Its state, nonce and PKCE verifier all derive from these fields and
// the method's key, so only a server can make them, and only for the caller who has the nonce.
type attempt struct {
	method *model.AuthMethod
	model.OIDCAuthURLRequest
	// id is when the attempt expires, and a random part.
	id string
}

func (a attempt) derive(purpose string) string {
	mac := hmac.New(sha256.New, []byte(a.method.LoginKey))
	fmt.Fprintf(mac, "%q %q %q %q", purpose, a.id, a.RedirectURI, a.ClientNonce)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (a attempt) state() string { return a.id + "." + a.derive("state") }

func (a attempt) oauth(p *provider) *oauth2.Config {
	config := a.method.Config
	scopes := slices.DeleteFunc(slices.Clone(config.OIDCScopes), func(scope string) bool { return scope == oidc.ScopeOpenID })
	return &oauth2.Config{
		ClientID: config.OIDCClientID, ClientSecret: config.OIDCClientSecret, RedirectURL: a.RedirectURI,
		Endpoint: p.discovered.Endpoint(), Scopes: append([]string{oidc.ScopeOpenID}, scopes...),
	}
}

// loopbackRedirect is where "nomad login" listens by default.
const loopbackRedirect = "http://localhost:4649/oidc/callback"

// redirectForCLI picks the redirect of a login that names none. A site whose browsers run on shared
// machines allows no loopback address, since any account can listen there and begin a login of its own.
// The browser then ends on the web UI, and the user pastes that page's address.
func redirectForCLI(allowed []string) string {
	web := slices.IndexFunc(allowed, func(uri string) bool { return strings.HasSuffix(uri, "/ui/settings/tokens") })
	if web < 0 || slices.Contains(allowed, loopbackRedirect) {
		return loopbackRedirect
	}
	return allowed[web]
}

// Begin returns the address at which a user signs in to the provider of an OIDC method.
// Its parameter redirect_uri tells a caller who named no redirect which one was picked.
func (p *Providers) Begin(ctx context.Context, method *model.AuthMethod, in model.OIDCAuthURLRequest) (string, error) {
	if in.RedirectURI == "" {
		in.RedirectURI = redirectForCLI(method.Config.AllowedRedirectURIs)
	}
	switch {
	case in.ClientNonce == "":
		return "", fmt.Errorf("%w: ClientNonce is missing", ErrRefused)
	case !slices.Contains(method.Config.AllowedRedirectURIs, in.RedirectURI):
		return "", fmt.Errorf("%w: %.200q is not in the AllowedRedirectURIs of auth method %q", ErrRefused, in.RedirectURI, method.Name)
	}
	provider, err := p.of(ctx, method)
	if err != nil {
		return "", err
	}
	a := attempt{method, in, fmt.Sprint(time.Now().Add(attemptLife).Unix(), "-", rand.Text())}
	return a.oauth(provider).AuthCodeURL(a.state(), oidc.Nonce(a.derive("nonce")), oauth2.S256ChallengeOption(a.derive("verifier"))), nil
}

// Complete returns the user who signed in at the address that [Providers.Begin] gave.
func (p *Providers) Complete(ctx context.Context, method *model.AuthMethod, in model.OIDCCompleteAuthRequest) (*User, error) {
	id, _, _ := strings.Cut(in.State, ".")
	a := attempt{method, in.OIDCAuthURLRequest, id}
	expiry, _, _ := strings.Cut(id, "-")
	expires, _ := strconv.ParseInt(expiry, 10, 64) // the state's signature covers it
	switch {
	case !hmac.Equal([]byte(in.State), []byte(a.state())):
		return nil, fmt.Errorf("%w: the state is not that of a login which you began", ErrRefused)
	case time.Now().Unix() > expires:
		return nil, fmt.Errorf("%w: it was begun more than %v ago; start again", ErrRefused, attemptLife)
	case in.Iss != "" && in.Iss != method.Config.OIDCDiscoveryURL:
		return nil, fmt.Errorf("%w: the browser came back from another provider, %.200q", ErrRefused, in.Iss)
	}
	provider, err := p.of(ctx, method)
	if err != nil {
		return nil, err
	}
	ctx = oidc.ClientContext(ctx, provider.client)
	granted, err := a.oauth(provider).Exchange(ctx, in.Code, oauth2.VerifierOption(a.derive("verifier")))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its description is left out, since a provider may quote the client's secret there.
		return nil, fmt.Errorf("%w: the identity provider did not take the code: %s %.100s", ErrRefused, refusal.Response.Status, refusal.ErrorCode)
	} else if err != nil {
		return nil, fmt.Errorf("asking the identity provider of %q: %w", method.Name, err)
	}
	raw, _ := granted.Extra("id_token").(string)
	token, all, err := provider.verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	if token.Nonce != a.derive("nonce") {
		return nil, fmt.Errorf("%w: the ID token is of another login", ErrRefused)
	}
	if !method.Config.OIDCDisableUserInfo && provider.discovered.UserInfoEndpoint() != "" {
		if err := provider.addUserInfo(ctx, all, token.Subject, granted); err != nil {
			return nil, fmt.Errorf("asking the identity provider of %q about the user: %w", method.Name, err)
		}
	}
	return all.user(method)
}

// addUserInfo adds the claims that many providers leave out of ID tokens, such as groups.
func (p *provider) addUserInfo(ctx context.Context, all claims, subject string, granted *oauth2.Token) error {
	info, err := p.discovered.UserInfo(ctx, oauth2.StaticTokenSource(granted))
	if err != nil {
		return err
	}
	if info.Subject != subject {
		return errors.New("it answered about another user")
	}
	var payload json.RawMessage
	if err := info.Claims(&payload); err != nil {
		return err
	}
	more, err := parseClaims(payload)
	for name, value := range more {
		if _, signed := all[name]; !signed {
			all[name] = value
		}
	}
	return err
}
