package login

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/google/go-cmp/cmp"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/caravan-scheduler/nomad/api/model"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAJWTIsCheckedWhole(t *testing.T) {
	key, stranger := ed25519.NewKeyFromSeed(make([]byte, 32)), ed25519.NewKeyFromSeed([]byte(strings.Repeat("x", 32)))
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))})
	method := &model.AuthMethod{Name: "ci", Type: "jwt", Config: &model.AuthMethodConfig{
		JWTValidationPubKeys: []string{string(public)}, BoundAudiences: []string{"caravan"}, BoundIssuer: []string{"forge"}, UserClaim: "email",
		ClaimMappings: map[string]string{"/project/id": "project"}, ListClaimMappings: map[string]string{"teams": "groups"},
	}}
	if err := Prepare(method); err != nil {
		t.Fatal(err)
	}
	logIn := func(key ed25519.PrivateKey, changes map[string]any) (*User, error) {
		all := map[string]any{
			"iss": "forge", "aud": "caravan", "exp": time.Now().Add(time.Hour).Unix(), "email": "ada@lab.example",
			"project": map[string]any{"id": 9007199254740993}, "teams": "vision",
		}
		maps.Copy(all, changes)
		maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
		signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil))
		return new(Providers).JWT(t.Context(), method, must(must(signer.Sign(must(json.Marshal(all)))).CompactSerialize()))
	}

	want := &User{Name: "ada@lab.example", Values: map[string]string{"project": "9007199254740993"}, Lists: map[string][]string{"groups": {"vision"}}}
	if diff := cmp.Diff(want, must(logIn(key, nil))); diff != "" {
		t.Error(diff)
	}
	if _, err := logIn(stranger, nil); !errors.Is(err, ErrRefused) {
		t.Errorf("a stranger's signature: %v", err)
	}
	for cause, changes := range map[string]map[string]any{
		"BoundAudiences":   {"aud": "another-service"},
		"audience":         {"aud": nil},
		"BoundIssuer":      {"iss": "elsewhere"},
		"expired":          {"exp": time.Now().Add(-2 * time.Minute).Unix()},
		"no expiry":        {"exp": nil},
		"not valid yet":    {"nbf": time.Now().Add(2 * time.Minute).Unix()},
		"not verified":     {"email_verified": false},
		"is kept for root": {"email": "root"},
		"without spaces":   {"email": "ada\nroot"},
	} {
		if _, err := logIn(key, changes); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v: got %v, want a refusal with %q", changes, err, cause)
		}
	}
}

func TestAnOIDCLoginIsItsCallersAlone(t *testing.T) {
	provider := must(mockoidc.Run())
	t.Cleanup(func() { _ = provider.Shutdown() })
	method := &model.AuthMethod{Name: "campus", Type: model.AuthOIDC, LoginKey: "key", Config: &model.AuthMethodConfig{
		OIDCDiscoveryURL: provider.Issuer(), OIDCClientID: provider.ClientID, OIDCClientSecret: provider.ClientSecret,
		AllowedRedirectURIs: []string{"http://localhost:4649/oidc/callback"},
	}}
	browser := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	signIn := func(nonce string) model.OIDCCompleteAuthRequest {
		begun := model.OIDCAuthURLRequest{RedirectURI: method.Config.AllowedRedirectURIs[0], ClientNonce: nonce}
		address := must(new(Providers).Begin(t.Context(), method, begun))
		if got := must(url.Parse(address)).Query().Get("code_challenge_method"); got != "S256" {
			t.Errorf("the PKCE method is %q", got)
		}
		reply := must(browser.Get(address))
		defer reply.Body.Close()
		back := must(reply.Location()).Query()
		return model.OIDCCompleteAuthRequest{OIDCAuthURLRequest: begun, State: back.Get("state"), Code: back.Get("code")}
	}
	// Each step has a new Providers, as after a change of leader.
	complete := func(in model.OIDCCompleteAuthRequest) (*User, error) {
		return new(Providers).Complete(t.Context(), method, in)
	}

	overheard := signIn("ada's")
	overheard.ClientNonce = "eve's"
	injected := signIn("eve's")
	injected.Code = signIn("ada's").Code
	for what, in := range map[string]model.OIDCCompleteAuthRequest{"an overheard answer": overheard, "another login's code": injected} {
		if _, err := complete(in); !errors.Is(err, ErrRefused) {
			t.Errorf("%s: %v", what, err)
		}
	}
	own := signIn("ada's")
	if got := must(complete(own)).Name; got != "campus:"+mockoidc.DefaultUser().Subject {
		t.Errorf("the user is %q", got)
	}
	if _, err := complete(own); !errors.Is(err, ErrRefused) {
		t.Errorf("a second use: %v", err)
	}
	if _, err := new(Providers).Begin(t.Context(), method, model.OIDCAuthURLRequest{RedirectURI: "http://eve.example/", ClientNonce: "n"}); !errors.Is(err, ErrRefused) {
		t.Errorf("an address that is not listed: %v", err)
	}
}

func TestBindingRules(t *testing.T) {
	method := &model.AuthMethod{Name: "campus", Type: model.AuthOIDC, Config: &model.AuthMethodConfig{
		ClaimMappings: map[string]string{"uid": "login", "dept": "dept"}, ListClaimMappings: map[string]string{"groups": "groups"},
	}}
	rules := []*model.BindingRule{
		{BindType: model.BindPolicy, BindName: "everybody"},
		{BindType: model.BindRole, BindName: "dept-${value.dept}"},
		{BindType: model.BindAccount, BindName: "${value.login}", Selector: `"list.members" not in list.groups`},
		{BindType: model.BindManagement, Selector: "admins in list.groups"},
	}
	for _, rule := range rules {
		if err := CheckRule(rule, method); err != nil {
			t.Error(err)
		}
	}
	bind := func(all claims) (Bindings, error) { return Bind(slices.Values(rules), must(all.user(method))) }
	if diff := cmp.Diff(Bindings{Policies: []string{"everybody"}}, must(bind(claims{}))); diff != "" {
		t.Error(diff)
	}
	want := Bindings{Management: true, Policies: []string{"everybody"}, Roles: []string{"dept-cs"}, Account: "ada"}
	if diff := cmp.Diff(want, must(bind(claims{"uid": "ada", "dept": "cs", "groups": []any{"admins"}}))); diff != "" {
		t.Error(diff)
	}
	for _, account := range []string{"root", "0", "-x", "a b"} {
		if _, err := bind(claims{"uid": account}); !errors.Is(err, ErrRefused) {
			t.Errorf("the account %q: %v", account, err)
		}
	}
	for cause, rule := range map[string]model.BindingRule{
		"value.dpt":      {BindType: model.BindRole, BindName: "${value.dpt}"},
		"list.group,":    {BindType: model.BindManagement, Selector: "banned not in list.group"},
		"invalid filter": {BindType: model.BindManagement, Selector: "admins in"},
		"needs a Bind":   {BindType: model.BindPolicy},
	} {
		if err := CheckRule(&rule, method); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: got %v, want %q", rule, err, cause)
		}
	}
}

func TestAnUnverifiedAddressCountsUnderNoSpelling(t *testing.T) {
	for _, claim := range []string{"email", "/email"} {
		for _, c := range []struct {
			verified any
			want     string
		}{{true, "ada@lab.example"}, {"true", "ada@lab.example"}, {false, ""}, {"False", ""}, {json.Number("0"), ""}, {nil, ""}} {
			if got := must(claims{"email": "ada@lab.example", "email_verified": c.verified}.text(claim)); got != c.want {
				t.Errorf("%s with email_verified = %#v is %q, want %q", claim, c.verified, got, c.want)
			}
		}
	}
}
