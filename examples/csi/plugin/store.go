//go:build linux

package main

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// catalog is the record that all instances share, in catalog.json.
type catalog struct {
	Volumes   map[string]*volume
	Snapshots map[string]*snapshot
	// Nodes holds the zone of each node that has been seen.
	Nodes map[string]string

	// obsolete folders are deleted once the catalog no longer names them.
	obsolete []string
}

type volume struct {
	ID string
	// Bytes is the size of the disk, and for a folder only a number. NodeBytes is what a node has last grown it to.
	Bytes, NodeBytes int64
	// Zone is empty for a volume that every node can use.
	Zone string
	// SecretsHash stands for the secrets that the volume was made with, which every later call must have too.
	SecretsHash string
	// Generation numbers the volume's folder. See [plugin.fence].
	Generation int
	// Nodes holds the nodes that the volume is attached to or, if the plugin does not attach, staged on.
	Nodes map[string]*use
}

// use is what one node has of a volume.
type use struct {
	MultiNode bool
	Staging   string
	// Targets says of each path that the volume is published at whether it is read-only.
	Targets map[string]bool
}

type snapshot struct {
	ID, VolumeID string
	Bytes        int64
	Taken        time.Time
}

func hash(value any) string {
	text, _ := json.Marshal(value) // names and maps of text always encode
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// hashSecrets is empty if there are none.
func hashSecrets(secrets map[string]string) string {
	if len(secrets) == 0 {
		return ""
	}
	return hash(secrets)
}

func (p *plugin) folderOf(v *volume) string {
	return filepath.Join(p.root, v.ID+"."+strconv.Itoa(v.Generation))
}

// transact calls f with the catalog while no other instance can, and stores it if f succeeds.
func transact[Reply any](p *plugin, f func(*catalog) (*Reply, error)) (*Reply, error) {
	lock, err := os.Open(p.root)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, err
	}
	path := filepath.Join(p.root, "catalog.json")
	c := &catalog{Volumes: map[string]*volume{}, Snapshots: map[string]*snapshot{}, Nodes: map[string]string{}}
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, c)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	reply, err := f(c)
	if err != nil {
		return nil, err
	}
	if text, err = json.MarshalIndent(c, "", "  "); err != nil {
		return nil, err
	}
	if err := os.WriteFile(path+".new", text, 0o644); err != nil {
		return nil, err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return nil, err
	}
	for _, folder := range c.obsolete {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return reply, err
}

func (c *catalog) volume(id string) (*volume, error) {
	if v := c.Volumes[id]; v != nil {
		return v, nil
	}
	return nil, status.Errorf(codes.NotFound, "there is no volume %q", id)
}

// unlock is [catalog.volume] for a call that carries secrets.
func (c *catalog) unlock(id string, secrets map[string]string) (*volume, error) {
	v, err := c.volume(id)
	if err == nil && v.SecretsHash != hashSecrets(secrets) {
		return nil, status.Errorf(codes.Unauthenticated, "these are not the secrets that volume %q was made with", id)
	}
	return v, err
}

// violation refuses a call that the orchestrator should not have made, and keeps a note of it.
func (p *plugin) violation(format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	file, err := os.OpenFile(filepath.Join(p.root, "violations"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := fmt.Fprintln(file, message); err != nil {
		return err
	}
	return status.Error(codes.FailedPrecondition, message)
}

// require refuses a request that lacks a field.
func require(present ...bool) error {
	if slices.Contains(present, false) {
		return status.Error(codes.InvalidArgument, "a required field is missing")
	}
	return nil
}

// fill makes a folder anew: as a copy of source, or empty if there is none.
func fill(folder, source string) error {
	if err := os.RemoveAll(folder); err != nil { // an earlier attempt may have been cut short
		return err
	}
	if source == "" {
		return os.Mkdir(folder, 0o777)
	}
	return os.CopyFS(folder, os.DirFS(source))
}

// page returns up to size of the rows, in order of their keys, from a token that an earlier page gave.
func page[Row any](rows map[string]Row, size int32, token string) (_ []Row, next string, _ error) {
	keys := slices.Sorted(maps.Keys(rows))
	from, err := 0, error(nil)
	if token != "" {
		from, err = strconv.Atoi(token)
	}
	if err != nil || from < 0 || from > len(keys) {
		return nil, "", status.Errorf(codes.Aborted, "%q is not a token", token)
	}
	keys = keys[from:]
	if size > 0 && int(size) < len(keys) {
		keys, next = keys[:size], strconv.Itoa(from+int(size))
	}
	var chosen []Row
	for _, key := range keys {
		chosen = append(chosen, rows[key])
	}
	return chosen, next, nil
}
