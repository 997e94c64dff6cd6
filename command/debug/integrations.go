package debug

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// saveIntegrations captures Consul and Vault as an agent sees them. It writes nothing of one that is not configured.
func (s *session) saveIntegrations(ctx context.Context, a agent, round int) error {
	return s.download(ctx, a.route("agent", "integrations"), func(body io.Reader) error {
		var states map[string]json.RawMessage
		err := json.NewDecoder(body).Decode(&states)
		for _, name := range []string{"Consul", "Vault"} {
			if state := states[name]; state != nil {
				err = errors.Join(err, s.copyJSON(a.file("%s_%04d.json", strings.ToLower(name), round), bytes.NewReader(state)))
			}
		}
		return err
	})
}
