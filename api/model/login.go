package model

import "time"

// AuthMethodType says who vouches for the users of an auth method.
type AuthMethodType string

// The types of auth method.
const (
	AuthOIDC AuthMethodType = "OIDC"
	AuthJWT  AuthMethodType = "JWT"
	// AuthUnix believes the kernel of a server, or of a node that it names.
	AuthUnix AuthMethodType = "unix"
)

// The localities of the tokens that a login makes.
const (
	LocalTokens  = "local"
	GlobalTokens = "global"
)

// AuthMethod is a way to learn who a caller is. Lists have only Name, Type, Default and the indexes.
type AuthMethod struct {
	Name string
	Type AuthMethodType
	// Default marks the one method that "nomad login" uses unless it is told another.
	Default       bool
	TokenLocality string `json:",omitempty"`
	// TokenNameFormat may refer to ${auth_method_type}, ${auth_method_name} and ${value.NAME}.
	TokenNameFormat string            `json:",omitempty"`
	MaxTokenTTL     TTL               `json:",omitempty"`
	Config          *AuthMethodConfig `json:",omitempty"`

	// LoginKey signs the logins that are under way, so that no server has to remember them.
	LoginKey string `json:",omitempty" model:"server,secret"`
	// NodeProofs has, by ID, what each of TrustedNodeIDs proved itself with when it was approved.
	// A node that later registers under the same ID with another secret is not believed.
	NodeProofs  map[string]string `json:",omitempty" model:"server,secret"`
	Hash        Blank[string]     `model:"server" cbor:"-"`
	CreateTime  time.Time         `json:",omitzero" model:"server"`
	ModifyTime  time.Time         `json:",omitzero" model:"server"`
	CreateIndex uint64            `model:"server"`
	ModifyIndex uint64            `model:"server"`
}

// AuthMethodConfig has the settings of every type of method. Each refuses those of the others.
type AuthMethodConfig struct {
	// OIDCDiscoveryURL is the provider's issuer. A JWT method has it, JWKSURL or JWTValidationPubKeys.
	OIDCDiscoveryURL     string   `cbor:",omitempty"`
	DiscoveryCaPem       []string `cbor:",omitempty"`
	JWKSURL              string   `cbor:",omitempty"`
	JWKSCACert           string   `cbor:",omitempty"`
	JWTValidationPubKeys []string `cbor:",omitempty"`

	OIDCClientID        string   `cbor:",omitempty"`
	OIDCClientSecret    string   `cbor:",omitempty" model:"secret"`
	OIDCScopes          []string `cbor:",omitempty"`
	OIDCDisableUserInfo bool     `cbor:",omitempty"`
	// OIDCEnablePKCE changes nothing that it could ask for: PKCE is always used.
	OIDCEnablePKCE      bool     `cbor:",omitempty"`
	AllowedRedirectURIs []string `cbor:",omitempty"`

	BoundAudiences   []string `cbor:",omitempty"`
	BoundIssuer      []string `cbor:",omitempty"`
	SigningAlgs      []string `cbor:",omitempty"`
	ExpirationLeeway TTL      `cbor:",omitempty"`
	NotBeforeLeeway  TTL      `cbor:",omitempty"`
	ClockSkewLeeway  TTL      `cbor:",omitempty"`

	// UserClaim is the claim that is the user's name. Without it the name is METHOD:SUBJECT.
	UserClaim string `json:",omitempty"`
	// These map claims, by name or JSON pointer, to what binding rules know as value.NAME and list.NAME.
	ClaimMappings     map[string]string `cbor:",omitempty"`
	ListClaimMappings map[string]string `cbor:",omitempty"`

	// A unix method believes the nodes that have one of these IDs, or a certificate with one of these DNS names.
	TrustedNodeIDs          []string `json:",omitempty"`
	TrustedCertificateNames []string `json:",omitempty"`
}

// BindType says what a binding rule gives.
type BindType string

// The types of binding.
const (
	BindRole       BindType = "role"
	BindPolicy     BindType = "policy"
	BindManagement BindType = "management"
	// BindAccount gives the Unix account that the user's tasks run as.
	BindAccount BindType = "account"
)

// BindingRule gives something to the users of an auth method whom its selector matches.
type BindingRule struct {
	ID          string
	Description string
	AuthMethod  string
	// Selector is a filter expression over value.NAME and list.NAME. An empty one matches everybody.
	Selector string
	BindType BindType
	// BindName may refer to ${value.NAME}.
	BindName    string
	Hash        Blank[string] `model:"server" cbor:"-"`
	CreateTime  time.Time     `json:",omitzero" model:"server"`
	ModifyTime  time.Time     `json:",omitzero" model:"server"`
	CreateIndex uint64        `model:"server"`
	ModifyIndex uint64        `model:"server"`
}

// OIDCAuthURLRequest begins a login.
type OIDCAuthURLRequest struct {
	AuthMethodName string
	RedirectURI    string
	// ClientNonce is a secret of the caller's, without which the login cannot be completed.
	ClientNonce string
}

// OIDCAuthURLResponse says where the user's browser must go.
type OIDCAuthURLResponse struct {
	AuthURL string
}

// OIDCCompleteAuthRequest has what began a login, and what the provider sent the browser back with.
type OIDCCompleteAuthRequest struct {
	OIDCAuthURLRequest
	State string
	Code  string
	// Iss is the issuer, from a provider that names itself to the browser.
	Iss string `json:",omitempty"`
}

// LoginRequest exchanges a JWT for a token.
type LoginRequest struct {
	AuthMethodName string
	LoginToken     string
}

// SessionPrefix starts the secret of a session of the web UI. The HTTP port refuses such a secret,
// so the cookie that holds it is of use only through the UI's pages.
const SessionPrefix = "session:"

// SessionResponse holds the secret of a new session.
type SessionResponse struct {
	Secret string
}
