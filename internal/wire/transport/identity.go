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
	// Session tells apart agents that run as the same node.
	Session string
}

// maxLine bounds a line of the greeting: a region and three UUIDs, or a reason for a refusal.
const maxLine = 512

type kindKey struct{}

// FromAgent reports whether a request arrived over the RPC port.
func FromAgent(ctx context.Context) bool { return ctx.Value(kindKey{}) != nil }

// FromServer reports whether a request arrived over another server's session.
func FromServer(ctx context.Context) bool { return ctx.Value(kindKey{}) == kindServer }

// Encode returns the identity as it is sent. It holds the secret.
func (id Identity) Encode() string {
	return strings.TrimSpace(id.ID + " " + id.Secret + " " + id.Session)
}

// ParseIdentity is the inverse of [Identity.Encode].
func ParseIdentity(text string) (Identity, bool) {
	id, rest, _ := strings.Cut(text, " ")
	secret, session, _ := strings.Cut(rest, " ")
	return Identity{ID: id, Secret: secret, Session: session}, id != ""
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
