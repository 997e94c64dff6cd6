// Package identity issues workload identities: JWTs that say which task or service their holder is.
// The cluster's own API, Vault, Consul and any system that speaks OIDC can verify them.
//
// Invariants:
//   - A key is published before it signs, and for as long as a running task may hold its tokens.
//   - A token's claims come from the stored allocation, not from the node that asks for it.
//   - The API accepts only tokens that are meant for it. One that was shown to another system opens nothing here.
package identity

import (
	"context"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/keyring"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// algorithm is the one that OIDC requires, and the only one that every verifier takes.
const algorithm = jose.RS256

// clockSkew dates a token back, so that a verifier whose clock is behind takes it at once.
const clockSkew = time.Minute

// Config is what the servers' configuration says about identities. A zero value means the default.
type Config struct {
	// URL is the issuer that tokens name. Without one there is no OIDC discovery.
	URL string
	// KeyLifetime is how long one key signs.
	KeyLifetime time.Duration
	// ConsulTasks and ConsulServices are for the workloads that log in and have no identity for it.
	ConsulTasks, ConsulServices *model.WorkloadIdentity
	// Vaults has those that are enabled, by name.
	Vaults map[string]Vault
}

// Vault says with what tasks log in to one Vault.
type Vault struct {
	// Identity is for the tasks that have none for it.
	Identity *model.WorkloadIdentity
	// Claims are added to the tokens.
	Claims map[string]string
}

// Issuer is one server's signer and verifier. Its exported fields are set before it is used.
type Issuer struct {
	Config
	Region string
	Store  *state.Store
	Keys   *keyring.Keyring
	Commit func(context.Context, state.Command) (state.Result, error)

	// mu makes a burst of first requests share one new key. It guards the decrypted key of the last signature.
	mu        sync.Mutex
	privateID string
	private   *rsa.PrivateKey
}

// sign completes a workload's claims, and returns its token.
func (i *Issuer) sign(ctx context.Context, claims Claims, asked *model.WorkloadIdentity, extra map[string]any) (string, error) {
	now := time.Now()
	key, err := i.signingKey(ctx, now)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	claims.ID, claims.Issuer = uuid.NewString(), i.URL
	claims.IssuedAt = jwt.NewNumericDate(now.Add(-clockSkew))
	claims.NotBefore = claims.IssuedAt
	if asked.TTL > 0 {
		claims.Expiry = jwt.NewNumericDate(now.Add(asked.TTL))
	}
	return jwt.Signed(signer).Claims(extra).Claims(claims).Serialize()
}

// The reasons for which [Issuer.Verify] turns a token down.
var (
	ErrUnknown  = errors.New("this region did not sign the token")
	ErrExpired  = errors.New("the workload identity has expired")
	ErrAudience = fmt.Errorf("the workload identity is not for this API: its audience lacks %q", model.APIAudience)
)

// Verify returns the claims of a token that is meant for the cluster's own API.
func (i *Issuer) Verify(ctx context.Context, text string) (*Claims, error) {
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{algorithm, jose.HS256})
	if err != nil {
		return nil, ErrUnknown
	}
	header := token.Headers[0]
	key, err := i.verificationKey(ctx, header)
	claims := new(Claims)
	if err != nil || token.Claims(key, claims) != nil {
		return nil, ErrUnknown
	}
	switch {
	case claims.Expiry != nil && time.Now().After(claims.Expiry.Time()):
		return nil, ErrExpired
	case header.Algorithm == string(jose.HS256): // these have no audience, and only servers could ever verify them
		return claims, nil
	case claims.Task == "" || !claims.Audience.Contains(model.APIAudience):
		return nil, ErrAudience
	}
	return claims, nil
}

// verificationKey picks the key by its ID. go-jose refuses an algorithm that does not fit the key's type.
func (i *Issuer) verificationKey(ctx context.Context, header jose.Header) (any, error) {
	tx := i.Store.Read()
	if key := state.SigningKeys.Get(tx, header.KeyID); key != nil {
		return x509.ParsePKCS1PublicKey(key.Public)
	}
	if state.RootKeys.Get(tx, header.KeyID) != nil {
		return i.Keys.IdentityMAC(ctx, header.KeyID)
	}
	return nil, ErrUnknown
}
