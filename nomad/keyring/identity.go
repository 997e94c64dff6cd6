package keyring

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Identity is what a workload's token says of it. The token is a JWT, which only
// servers can verify.
type Identity struct {
	Namespace string `json:"nomad_namespace"`
	JobID     string `json:"nomad_job_id"`
	AllocID   string `json:"nomad_allocation_id"`
	Task      string `json:"nomad_task"`
}

type jwtHeader struct {
	Algorithm string `json:"alg"`
	KeyID     string `json:"kid"`
	Type      string `json:"typ"`
}

var base64url = base64.RawURLEncoding

func encodePart(v any) string {
	data, _ := json.Marshal(v) // they hold only strings
	return base64url.EncodeToString(data)
}

func decodePart(part string, v any) bool {
	data, err := base64url.DecodeString(part)
	return err == nil && json.Unmarshal(data, v) == nil
}

func signature(root []byte, signed string) string {
	return base64url.EncodeToString(mac(mac(root, "identities"), signed))
}

// Sign returns a workload's token. It runs on the leader.
func (k *Keyring) Sign(ctx context.Context, identity Identity) (string, error) {
	id, key, err := k.active(ctx)
	if err != nil {
		return "", err
	}
	signed := encodePart(jwtHeader{Algorithm: "HS256", KeyID: id, Type: "JWT"}) + "." + encodePart(identity)
	return signed + "." + signature(key, signed), nil
}

// Verify returns what a token says, if one of the state's keys signed it.
func (k *Keyring) Verify(ctx context.Context, token string) (identity Identity, ok bool) {
	parts := strings.SplitN(token, ".", 3)
	var header jwtHeader
	if len(parts) != 3 || !decodePart(parts[0], &header) || state.RootKeys.Get(k.Store.Read(), header.KeyID) == nil {
		return identity, false
	}
	key, err := k.key(ctx, header.KeyID)
	ok = err == nil && hmac.Equal([]byte(parts[2]), []byte(signature(key, parts[0]+"."+parts[1]))) && decodePart(parts[1], &identity)
	return identity, ok
}
