package keyring

import (
	"context"
	"crypto/cipher"
	"crypto/rsa"
	"crypto/x509"
	"fmt"

	"github.com/caravan-scheduler/nomad/nomad/state"
)

// ActiveID returns the ID of the root key that encrypts from now on. It runs on the leader.
func (k *Keyring) ActiveID(ctx context.Context) (string, error) {
	id, _, err := k.active(ctx)
	return id, err
}

func (k *Keyring) signingKeyCipher(ctx context.Context, key *state.SigningKey) (cipher.AEAD, error) {
	root, err := k.key(ctx, key.RootKeyID)
	if err != nil {
		return nil, err
	}
	return cipherFor(root, forSigningKeys)
}

// SealSigningKey encrypts the private half of a signing key with the root key that it names.
func (k *Keyring) SealSigningKey(ctx context.Context, key *state.SigningKey, private *rsa.PrivateKey) ([]byte, error) {
	aead, err := k.signingKeyCipher(ctx, key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, x509.MarshalPKCS1PrivateKey(private), []byte(key.ID)), nil
}

// OpenSigningKey returns the private half of a signing key.
func (k *Keyring) OpenSigningKey(ctx context.Context, key *state.SigningKey) (*rsa.PrivateKey, error) {
	aead, err := k.signingKeyCipher(ctx, key)
	if err != nil {
		return nil, err
	}
	private, err := aead.Open(nil, nil, key.SealedPrivate, []byte(key.ID))
	if err != nil {
		return nil, fmt.Errorf("decrypting signing key %s with root key %s: %w", key.ID, key.RootKeyID, err)
	}
	return x509.ParsePKCS1PrivateKey(private)
}

// IdentityMAC returns the secret with which the first release signed identities under a root key.
// A task that has run since then has such a token stored, which is good until its allocation ends.
func (k *Keyring) IdentityMAC(ctx context.Context, rootKeyID string) ([]byte, error) {
	root, err := k.key(ctx, rootKeyID)
	if err != nil {
		return nil, err
	}
	return mac(root, "identities"), nil
}
