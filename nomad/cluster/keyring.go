package cluster

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// ParseGossipKey decodes a key for gossip encryption. Its errors do not quote the key.
func ParseGossipKey(text string) ([]byte, error) {
	key, err := base64.StdEncoding.DecodeString(text)
	if err != nil || memberlist.ValidateKey(key) != nil {
		return nil, errors.New("a gossip key is 16, 24 or 32 bytes in base64; `nomad operator gossip keyring generate` makes one")
	}
	return key, nil
}

// loadKeyring reads the file that Serf writes whenever the keys change. Until
// then the only key is initial. Without either, gossip is in the clear.
func loadKeyring(path, initial string) (*memberlist.Keyring, error) {
	var texts []string
	data, err := os.ReadFile(path)
	switch {
	case err == nil:
		if err := json.Unmarshal(data, &texts); err != nil || len(texts) == 0 {
			return nil, fmt.Errorf("%s is not a JSON list of keys", path)
		}
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case initial == "":
		return nil, nil
	default:
		texts = []string{initial}
	}
	keys := make([][]byte, len(texts))
	for i, text := range texts {
		if keys[i], err = ParseGossipKey(text); err != nil {
			return nil, err
		}
	}
	return memberlist.NewKeyring(keys, keys[0])
}

// Encrypted reports whether gossip is.
func (c *Cluster) Encrypted() bool { return c.serf.EncryptionEnabled() }

// GossipKeyring does "list", "install", "use" or "remove" on the servers of all regions.
func (c *Cluster) GossipKeyring(action, key string) (*model.GossipKeyring, error) {
	if !c.Encrypted() {
		return nil, fmt.Errorf("%w: gossip is not encrypted; set server.encrypt on every server", state.ErrInvalid)
	}
	keys := c.serf.KeyManager()
	do, ok := map[string]func(string) (*serf.KeyResponse, error){
		"list":    func(string) (*serf.KeyResponse, error) { return keys.ListKeys() },
		"install": keys.InstallKey,
		"use":     keys.UseKey,
		"remove":  keys.RemoveKey,
	}[action]
	if !ok {
		return nil, fmt.Errorf("%w: no keyring action %q", state.ErrNotFound, action)
	}
	if _, err := ParseGossipKey(key); err != nil && action != "list" {
		return nil, fmt.Errorf("%w: %w", state.ErrInvalid, err)
	}
	reply, err := do(key)
	if err != nil {
		return nil, fmt.Errorf("%w: %v", err, reply.Messages)
	}
	return &model.GossipKeyring{Messages: reply.Messages, Keys: reply.Keys, NumNodes: reply.NumNodes}, nil
}
