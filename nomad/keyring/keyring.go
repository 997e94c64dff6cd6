// Package keyring keeps the root keys, which encrypt variables and the keys that sign
// workload identities.
//
// Invariants:
//   - A root key is never in the Raft log or a snapshot. It is a file on each server,
//     and passes between servers only over their own sessions.
//   - A key is on the disks of most live servers before the state names it, and
//     the others fetch it as soon as they learn of it.
package keyring

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// PeerPath is where servers GET and PUT keys, with an ID after it. Only other
// servers may be let through to it.
const PeerPath = "/cluster/root-key/"

const (
	keyBytes      = 32
	peerTimeout   = 5 * time.Second
	retryInterval = 5 * time.Second
)

// Keyring is one server's copy of the root keys. Its fields are set before it is used.
type Keyring struct {
	// Dir holds a file for each key. If it is empty, keys last as long as the process.
	Dir    string
	Store  *state.Store
	Commit func(context.Context, state.Command) (state.Result, error)
	// Peers reaches the other live servers of the region.
	Peers func() []http.RoundTripper

	keys     sync.Map // by ID
	rotating sync.Mutex
}

func (k *Keyring) path(id string) string { return filepath.Join(k.Dir, id+".key") }

// local returns a key that this server has.
func (k *Keyring) local(id string) ([]byte, error) {
	if key, ok := k.keys.Load(id); ok {
		return key.([]byte), nil
	}
	if k.Dir == "" || uuid.Validate(id) != nil {
		return nil, fs.ErrNotExist
	}
	key, err := os.ReadFile(k.path(id))
	if err != nil {
		return nil, err
	}
	if len(key) != keyBytes {
		return nil, fmt.Errorf("%s is damaged", k.path(id))
	}
	k.keys.Store(id, key)
	return key, nil
}

// key returns a key, from another server if need be.
func (k *Keyring) key(ctx context.Context, id string) ([]byte, error) {
	key, err := k.local(id)
	if err == nil {
		return key, nil
	}
	for _, peer := range k.Peers() {
		if key, err := call(ctx, peer, http.MethodGet, id, nil); err == nil {
			return key, k.save(id, key)
		}
	}
	return nil, fmt.Errorf("no server has root key %s: %w", id, err)
}

func (k *Keyring) save(id string, key []byte) error {
	if uuid.Validate(id) != nil || len(key) != keyBytes {
		return errors.New("malformed root key")
	}
	if k.Dir != "" {
		if err := writeDurably(k.path(id), key); err != nil {
			return fmt.Errorf("saving root key %s: %w", id, err)
		}
	}
	k.keys.Store(id, key)
	return nil
}

func writeDurably(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	_ = folder.Sync() // Windows cannot
	return folder.Close()
}

func call(ctx context.Context, peer http.RoundTripper, method, id string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://server"+PeerPath+id, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := peer.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("a server answered %s", resp.Status)
	}
	return io.ReadAll(io.LimitReader(resp.Body, keyBytes+1))
}

// ServeHTTP answers other servers under [PeerPath]. A key is never overwritten.
func (k *Keyring) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := strings.TrimPrefix(r.URL.Path, PeerPath)
	key, err := k.local(id)
	if err != nil && r.Method == http.MethodPut {
		if key, err = io.ReadAll(io.LimitReader(r.Body, keyBytes+1)); err == nil {
			err = k.save(id, key)
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	_, _ = w.Write(key) // the caller tries another server
}

// Rotate makes a new key the active one. It runs on the leader.
func (k *Keyring) Rotate(ctx context.Context) (*model.RootKeyMeta, error) {
	id, key := uuid.NewString(), make([]byte, keyBytes)
	_, _ = rand.Read(key) // never fails
	if err := k.save(id, key); err != nil {
		return nil, err
	}
	peers := k.Peers()
	var failures []error
	for _, peer := range peers {
		if _, err := call(ctx, peer, http.MethodPut, id, key); err != nil {
			failures = append(failures, err)
		}
	}
	if 2*len(failures) > len(peers) {
		return nil, fmt.Errorf("too few servers took the new root key: %w", errors.Join(failures...))
	}
	result, err := k.Commit(ctx, state.ActivateRootKey{KeyID: id, Algorithm: algorithm})
	if err != nil {
		return nil, err
	}
	return state.RootKeys.Get(k.Store.Read(), result.Value), nil
}

// active returns the key to use now. It makes one when first asked, and when the
// active one is lost, as after a restore into a new cluster.
func (k *Keyring) active(ctx context.Context) (id string, key []byte, err error) {
	k.rotating.Lock()
	defer k.rotating.Unlock()
	meta := state.ActiveRootKey(k.Store.Read())
	if meta != nil {
		if key, err = k.key(ctx, meta.KeyID); err == nil {
			return meta.KeyID, key, nil
		}
	}
	if meta, err = k.Rotate(ctx); err != nil {
		return "", nil, err
	}
	key, err = k.key(ctx, meta.KeyID)
	return meta.KeyID, key, err
}

// Run fetches the keys that this server missed, until ctx ends. Files of keys that
// the state has forgotten stay, since older snapshots need them.
func (k *Keyring) Run(ctx context.Context) {
	for ctx.Err() == nil {
		tx, complete := k.Store.Watch(), true
		for meta := range state.RootKeys.All(tx) {
			if _, err := k.key(ctx, meta.KeyID); err != nil {
				complete = false
			}
		}
		if complete {
			_ = tx.Wait(ctx) // the loop looks at ctx
			continue
		}
		pace.Sleep(ctx, retryInterval)
	}
}

// CheckRestorable refuses a state with variables, volumes' secrets or jobs' environments that this server could not decrypt.
func (k *Keyring) CheckRestorable(tx state.ReadTx) error {
	missing := map[string]bool{}
	for v := range state.Variables.All(tx) {
		if _, err := k.local(v.KeyID); err != nil {
			missing[v.KeyID+".key"] = true
		}
	}
	for s := range state.VolumeSecrets.All(tx) {
		if _, err := k.local(s.KeyID); err != nil {
			missing[s.KeyID+".key"] = true
		}
	}
	for job := range state.Jobs.All(tx) {
		if sealed := job.Spec().SealedEnv; sealed != nil && !job.Over() {
			if _, err := k.local(sealed.KeyID); err != nil {
				missing[sealed.KeyID+".key"] = true
			}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the snapshot's secrets are encrypted with keys that this cluster lacks; copy %s from server/keystore in an old server's data_dir to %s on the leader, and restore again. "+
		"If the keys are lost, restore with -without-keys to get back all but those secrets",
		strings.Join(slices.Sorted(maps.Keys(missing)), ", "), k.Dir)
}
