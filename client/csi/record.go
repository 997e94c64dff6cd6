package csi

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// mountKey names an allocation's mount of a volume. The volume is a [digest].
type mountKey struct{ allocID, volume string }

// mount is the record of a volume that is, or may be, mounted for an allocation. It is stored as
// JSON, and has all that unmounting takes, which is no secret.
type mount struct {
	AllocID string
	// Request is the name of the group's volume block.
	Request              string
	PluginID, ExternalID string
	// Published says that the plugin has mounted the volume.
	Published bool `json:",omitempty"`
	// Abandoned says that the agent has unmounted it, and the plugin has yet to be told.
	Abandoned bool `json:",omitempty"`
}

func (r mount) volume() string { return digest(r.PluginID, r.ExternalID) }
func (r mount) key() mountKey  { return mountKey{r.AllocID, r.volume()} }

// staging and target return paths below base, which is the plugin's folder on the host or in its task.
func (r mount) staging(base string) string { return path.Join(base, r.volume(), "staging") }
func (r mount) target(base string) string  { return path.Join(base, r.volume(), r.AllocID, "target") }

func (m *Manager) hostTarget(r mount) string { return r.target(m.pluginDir(r.PluginID)) }

// mounted reports whether the volume is there. After a reboot the record is, and the volume is not.
func (m *Manager) mounted(r mount) bool {
	there, _ := isMountPoint(m.pluginDir(r.PluginID), r.target("")) // if it cannot be told, the plugin is asked again
	return r.Published && !r.Abandoned && there
}

func (m *Manager) recordDir() string { return filepath.Join(m.Dir, "mounts") }

func (m *Manager) recordPath(r mount) string {
	return filepath.Join(m.recordDir(), r.AllocID+"."+r.volume())
}

const partialSuffix = ".partial"

func (m *Manager) load() error {
	files, err := os.ReadDir(m.recordDir())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		name := filepath.Join(m.recordDir(), file.Name())
		if strings.HasSuffix(name, partialSuffix) {
			err = errors.Join(err, os.Remove(name))
			continue
		}
		var r mount
		data, readErr := os.ReadFile(name)
		if readErr == nil {
			readErr = json.Unmarshal(data, &r)
		}
		if readErr != nil {
			return fmt.Errorf("reading the record of a mounted volume, %s: %w", name, readErr)
		}
		m.mounts[r.key()] = r
	}
	return err
}

// save needs the volume's turn.
func (m *Manager) save(r mount) error {
	if err := os.MkdirAll(m.recordDir(), 0o700); err != nil {
		return err
	}
	file, err := os.Create(m.recordPath(r) + partialSuffix)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(r), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), m.recordPath(r)); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mounts[r.key()] = r
	return nil
}

// forget needs the volume's turn.
func (m *Manager) forget(r mount) error {
	if err := os.Remove(m.recordPath(r)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.mounts, r.key())
	return nil
}

// records returns the mounts that keep accepts.
func (m *Manager) records(keep func(mount) bool) (found []mount) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.mounts {
		if keep(r) {
			found = append(found, r)
		}
	}
	return found
}

// siblings returns the other allocations' mounts of the same volume.
func (m *Manager) siblings(r mount) []mount {
	return m.records(func(other mount) bool {
		return other.AllocID != r.AllocID && other.PluginID == r.PluginID && other.ExternalID == r.ExternalID
	})
}

// Granted reports whether the node has begun to mount the volume of one of an allocation's volume blocks.
func (m *Manager) Granted(allocID, request string) bool {
	return len(m.records(func(r mount) bool { return r.AllocID == allocID && r.Request == request })) > 0
}

// Path returns where the volume of one of an allocation's volume blocks is mounted, if it is.
func (m *Manager) Path(allocID, request string) (_ string, mounted bool) {
	for _, r := range m.records(func(r mount) bool { return r.AllocID == allocID && r.Request == request }) {
		return m.hostTarget(r), m.mounted(r)
	}
	return "", false
}
