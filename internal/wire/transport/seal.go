package transport

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
)

// Seal closes the RPC port to every other process. Each connection must then start with a password
// that only this TLS holds, so a cluster of one machine needs no certificates to keep its other
// accounts from joining as a node or a server. It must be called before any connection is made.
func (t *TLS) Seal() { t.password = []byte(rand.Text()) }

// sealed returns hello as a sealed port wants it.
func (t *TLS) sealed(hello []byte) []byte {
	if t == nil || t.password == nil {
		return hello
	}
	return append(append([]byte{}, t.password...), hello...)
}

// checkSeal reads the password that starts a connection to a sealed port.
func (t *TLS) checkSeal(conn io.Reader) error {
	if t == nil || t.password == nil {
		return nil
	}
	given := make([]byte, len(t.password))
	_, err := io.ReadFull(conn, given)
	if errors.Is(err, io.EOF) {
		return err
	}
	if err != nil || subtle.ConstantTimeCompare(given, t.password) != 1 {
		return errors.New("this server is standalone, and lets no other agent in")
	}
	return nil
}
