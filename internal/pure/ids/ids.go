// Package ids makes UUIDs from a seed, so that code which must be deterministic
// can name what it creates.
package ids

import (
	"crypto/sha256"
	"math/rand/v2"

	"github.com/google/uuid"
)

// Source yields the same IDs for the same seed.
type Source struct{ rng *rand.ChaCha8 }

// NewSource returns a source. Sources with different seeds share no IDs.
func NewSource(seed []byte) *Source { return &Source{rand.NewChaCha8(sha256.Sum256(seed))} }

// Next returns a UUID. It starts with random bytes, because people type prefixes.
func (s *Source) Next() string {
	var id uuid.UUID
	_, _ = s.rng.Read(id[:]) // never fails
	return id.String()
}
