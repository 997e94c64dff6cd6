package transport

import (
	"context"
	"errors"
	"io"
	"strings"
)

// Identity is who a node says it is.
type Identity struct {
	ID     string
	Secret string
}

// maxLine bounds a line of the greeting: a region and two UUIDs, or a reason for a refusal.
const maxLine = 512

type kindKey struct{}

// FromAgent reports whether a request arrived over the RPC port.
func FromAgent(ctx context.Context) bool { return ctx.Value(kindKey{}) != nil }

// FromServer reports whether a request arrived over another server's session.
func FromServer(ctx context.Context) bool { return ctx.Value(kindKey{}) == kindServer }

// Encode returns the identity as it is sent. It holds the secret.
func (id Identity) Encode() string { return id.ID + " " + id.Secret }

// ParseIdentity is the inverse of [Identity.Encode].
func ParseIdentity(text string) (Identity, bool) {
	id, secret, ok := strings.Cut(text, " ")
	return Identity{ID: id, Secret: secret}, ok
}

// readLine reads a byte at a time, because what follows the line is not ours.
func readLine(r io.Reader) (string, error) {
	line := make([]byte, maxLine)
	for i := range line {
		if _, err := io.ReadFull(r, line[i:i+1]); err != nil {
			return "", err
		}
		if line[i] == '\n' {
			return string(line[:i]), nil
		}
	}
	return "", errors.New("the greeting is too long")
}
