package nodeproto

import (
	"crypto/sha256"

	lru "github.com/hashicorp/golang-lru"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/codec"
)

// Spec is a version of a job on its way to a node. One spec goes to thousands of
// nodes, and is most of what they are sent, so recent ones are converted only once.
// It travels as a string of bytes, which the codec copies without looking inside.
type Spec struct{ *model.Job }

// The cache holds at most 16 MiB of bytes.
const cachedSpecs, maxCachedSpecBytes = 512, 32 << 10

// conversions maps a *model.Job to its bytes, and the hash of bytes to their *model.Job. Specs never change.
var conversions, _ = lru.New(cachedSpecs) // it refuses only a size below 1

// MarshalBinary is called by the encoder.
func (s Spec) MarshalBinary() ([]byte, error) {
	if data, ok := conversions.Get(s.Job); ok {
		return data.([]byte), nil
	}
	data, err := codec.Encoding.Marshal(s.Job)
	if err == nil && len(data) <= maxCachedSpecBytes {
		conversions.Add(s.Job, data)
	}
	return data, err
}

// UnmarshalBinary is called by the decoder.
func (s *Spec) UnmarshalBinary(data []byte) error {
	key := sha256.Sum256(data)
	if job, ok := conversions.Get(key); ok {
		s.Job = job.(*model.Job)
		return nil
	}
	s.Job = nil
	err := codec.Decoding.Unmarshal(data, &s.Job)
	if err == nil && len(data) <= maxCachedSpecBytes {
		conversions.Add(key, s.Job)
	}
	return err
}
