package ui

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
)

// While an agent restarts, any account of its machine can listen on its port, and the pages that are
// open send that account their cookie and key. A sealed cookie opens only in the process that set it,
// so by the time that another can listen, it is worth nothing.

// cookieSeal leaves a value as it is while it is the zero value.
type cookieSeal struct{ aead cipher.AEAD }

// newCookieSeal returns one with a key that is never stored.
func newCookieSeal() (cookieSeal, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	block, err := aes.NewCipher(key)
	if err != nil {
		return cookieSeal{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return cookieSeal{aead}, err
}

func (s cookieSeal) close(value string) string {
	if s.aead == nil {
		return value
	}
	return base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, []byte(value), nil))
}

// open returns "" for a cookie that this seal did not close.
func (s cookieSeal) open(cookie string) string {
	if s.aead == nil {
		return cookie
	}
	sealed, err := base64.RawURLEncoding.DecodeString(cookie)
	if err != nil {
		return ""
	}
	value, err := s.aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return ""
	}
	return string(value)
}
