package nodeproto

import (
	"crypto/sha256"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/codec"
)

// Spec is a version of a job on its way to a node. One spec goes to thousands of
// nodes, and is most of what they are sent, so recent ones are converted only once.
// It travels as a string of bytes, which the codec copies without looking inside.
type Spec struct{ *model.Job }

// Each cache holds at most 16 MiB of bytes.
const cachedSpecs, maxCachedSpecBytes = 512, 32 << 10

// Specs never change, so nothing in these can be out of date. New refuses only a size below 1.
var (
	encodedSpecs, _ = lru.New[*model.Job, []byte](cachedSpecs)
	decodedSpecs, _ = lru.New[[sha256.Size]byte, *model.Job](cachedSpecs)
)

// MarshalBinary is called by the encoder.
func (s Spec) MarshalBinary() ([]byte, error) {
	if data, ok := encodedSpecs.Get(s.Job); ok {
		return data, nil
	}
	data, err := codec.Encoding.Marshal(s.Job)
	if err == nil && len(data) <= maxCachedSpecBytes {
		encodedSpecs.Add(s.Job, data)
	}
	return data, err
}

// UnmarshalBinary is called by the decoder.
func (s *Spec) UnmarshalBinary(data []byte) error {
	key := sha256.Sum256(data)
	if job, ok := decodedSpecs.Get(key); ok {
		s.Job = job
		return nil
	}
	s.Job = nil
	err := codec.Decoding.Unmarshal(data, &s.Job)
	if err == nil && len(data) <= maxCachedSpecBytes {
		decodedSpecs.Add(key, s.Job)
	}
	return err
}
