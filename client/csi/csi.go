// Package csi is a node's side of the Container Storage Interface. It watches the plugins that
// run as tasks, has them mount and unmount volumes, and passes the servers' calls to controllers.
//
// Its folder is outside those of the allocations:
//
//	sockets/<plugin>/<allocation>.<task>/csi.sock        where a plugin listens
//	volumes/<plugin>/<volume>/staging                    a volume, once for the node
//	volumes/<plugin>/<volume>/<allocation>/target        and once for each allocation
//	mounts/<allocation>.<volume>                         the record of that mount
//
// Invariants:
//   - A mount is recorded before a plugin is asked for it, and until the plugin has undone it.
//   - Calls about one volume take turns.
//   - Nothing below volumes/ is ever removed recursively.
//   - No link that a plugin has made is followed out of its folder.
package csi

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// callTimeout bounds one call to a plugin. Formatting a disk can take longer, so calls are repeated.
const callTimeout = 2 * time.Minute

// Config is what a manager works with.
type Config struct {
	Dir     string
	Logger  hclog.Logger
	Servers *nodeproto.Client
	// Changed is called when [Manager.Plugins] would give something else.
	Changed func()
}

// Manager holds the plugins and mounts of a node.
type Manager struct {
	Config
	// healthy asks for abandoned mounts to be handed back to their plugins.
	healthy chan struct{}

	// sharing orders the making and removing of the plugins' shared mounts. It is taken before mu.
	sharing sync.Mutex

	mu        sync.Mutex
	instances []*instance
	// term is that of the latest leader that has called.
	term   uint64
	mounts map[mountKey]mount
	// busy has a channel for each volume that a call is about, which is closed when that ends.
	busy map[string]chan struct{}
}

// Open reads the records of what was mounted before the agent restarted.
func Open(cfg Config) (*Manager, error) {
	m := &Manager{Config: cfg, healthy: make(chan struct{}, 1), mounts: map[mountKey]mount{}, busy: map[string]chan struct{}{}}
	return m, m.load()
}

// digest turns names that may hold any character into one that a file can have.
func digest(pluginID, name string) string {
	sum := sha256.Sum256([]byte(pluginID + "\x00" + name))
	return hex.EncodeToString(sum[:12])
}

// lock waits for a volume's turn. Its result gives the turn up.
func (m *Manager) lock(ctx context.Context, volume string) (unlock func(), _ error) {
	for {
		m.mu.Lock()
		other, taken := m.busy[volume]
		if !taken {
			done := make(chan struct{})
			m.busy[volume] = done
			m.mu.Unlock()
			return func() {
				m.mu.Lock()
				defer m.mu.Unlock()
				delete(m.busy, volume)
				close(done)
			}, nil
		}
		m.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
