package nodeproto

import (
	"encoding/json"

	lru "github.com/hashicorp/golang-lru"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Spec is a version of a job on its way to a node. One spec goes to thousands of
// nodes, and is most of what they are sent, so recent ones are converted only once.
type Spec struct{ *model.Job }

// The cache holds at most 16 MiB of text.
const cachedSpecs, maxCachedSpecBytes = 512, 32 << 10

// conversions maps a *model.Job to its text, and text to its *model.Job. Specs never change.
var conversions, _ = lru.New(cachedSpecs) // it refuses only a size below 1

// MarshalJSON implements [json.Marshaler].
func (s Spec) MarshalJSON() ([]byte, error) {
	if text, ok := conversions.Get(s.Job); ok {
		return text.([]byte), nil
	}
	text, err := json.Marshal(s.Job)
	if err == nil && len(text) <= maxCachedSpecBytes {
		conversions.Add(s.Job, text)
	}
	return text, err
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Spec) UnmarshalJSON(text []byte) error {
	key := string(text)
	if job, ok := conversions.Get(key); ok {
		s.Job = job.(*model.Job)
		return nil
	}
	s.Job = nil
	err := json.Unmarshal(text, &s.Job)
	if err == nil && len(text) <= maxCachedSpecBytes {
		conversions.Add(key, s.Job)
	}
	return err
}
