package csi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/machine/mounts"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	socketName = "csi.sock"
	// A plugin that is down is probed more often, so that the volumes which wait for it wait little.
	probeEvery, probeEveryWhileDown = 5 * time.Second, 250 * time.Millisecond
	probeTimeout                    = 10 * time.Second
)

// Task is a task that runs a plugin.
type Task struct {
	AllocID, Name string
	Config        model.CSIPluginConfig
	// Running reports whether the task's process is meant to be up. Only then does its health_timeout run.
	Running func() bool
	// Restart is called when the plugin has been unhealthy for that long.
	Restart func(reason string)
}

// Endpoint returns the address, inside the task, on which the plugin must listen.
func (t *Task) Endpoint() string { return "unix://" + path.Join(t.Config.MountDir, socketName) }

// instance is a plugin that runs on this node.
type instance struct {
	Task
	conn *grpc.ClientConn
	// info is guarded by the manager's lock. It is replaced, never changed.
	info *model.CSIInfo
}

func (m *Manager) socketDir(t *Task) string {
	return filepath.Join(m.socketsOf(t.Config.ID), t.AllocID+"."+digest(t.Config.ID, t.Name))
}

// socketsOf holds a folder for each of a plugin's tasks. Unlike the list of instances, it is
// complete from the moment that the agent starts.
func (m *Manager) socketsOf(pluginID string) string {
	return filepath.Join(m.Dir, "sockets", digest(pluginID, ""))
}

func (m *Manager) pluginDir(pluginID string) string {
	return filepath.Join(m.Dir, "volumes", digest(pluginID, ""))
}

// Prepare makes the folders that a plugin's task needs before each run, and returns them as its mounts.
func (m *Manager) Prepare(t *Task) ([]driver.Mount, error) {
	m.sharing.Lock()
	defer m.sharing.Unlock()
	sockets := m.socketDir(t)
	if err := openFolder(filepath.Split(sockets)); err != nil {
		return nil, err
	}
	// Many plugins cannot listen where a killed one has left its socket.
	if err := removeSockets(filepath.Join(sockets, socketName)); err != nil {
		return nil, err
	}
	needs := []driver.Mount{{HostPath: sockets, TaskPath: t.Config.MountDir}}
	if !t.Config.Mounts() {
		return needs, nil
	}
	volumes := m.pluginDir(t.Config.ID)
	if err := errors.Join(openFolder(filepath.Split(volumes)), mounts.Share(volumes)); err != nil {
		return nil, fmt.Errorf("a node plugin needs an agent that may mount: %w", err)
	}
	return append(needs, driver.Mount{HostPath: volumes, TaskPath: t.Config.StagePublishBaseDir, Propagation: "bidirectional"}), nil
}

// Discard removes what [Manager.Prepare] made, after the task's last run.
func (m *Manager) Discard(t *Task) error {
	return errors.Join(removeSockets(m.socketDir(t)), m.unshare(m.pluginDir(t.Config.ID)))
}

// discardAllBut is [Manager.Discard] for the tasks of allocations that the client does not know.
func (m *Manager) discardAllBut(known map[string]bool) error {
	// Patterns are matched below the folder, whose own name may hold any sign.
	folders, err := fs.Glob(os.DirFS(m.Dir), "sockets/*/*")
	for _, folder := range folders {
		if allocID, _, _ := strings.Cut(path.Base(folder), "."); !known[allocID] {
			volumes := filepath.Join(m.Dir, "volumes", path.Base(path.Dir(folder)))
			err = errors.Join(err, removeSockets(filepath.Join(m.Dir, folder)), m.unshare(volumes))
		}
	}
	return err
}

// unshare removes the shared mount of a plugin's folder once no task and no volume needs it.
func (m *Manager) unshare(volumes string) error {
	m.sharing.Lock()
	defer m.sharing.Unlock()
	name := filepath.Base(volumes)
	if tasks, _ := os.ReadDir(filepath.Join(m.Dir, "sockets", name)); len(tasks) > 0 {
		return nil
	}
	points, err := mounts.Under(volumes)
	if err != nil || len(points) != 1 || filepath.Base(points[0]) != name {
		return err
	}
	return mounts.Detach(volumes)
}

// Watch makes a plugin known to the node, and follows its health until stop is called.
func (m *Manager) Watch(ctx context.Context, t *Task) (stop func(), _ error) {
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx, m.socketDir(t)) }),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: probeEveryWhileDown, Multiplier: 1, MaxDelay: probeEveryWhileDown},
			MinConnectTimeout: probeTimeout,
		}))
	if err != nil {
		return nil, err
	}
	p := &instance{Task: *t, conn: conn, info: &model.CSIInfo{
		PluginID: t.Config.ID, AllocID: t.AllocID, HealthDescription: "The plugin has not answered yet", UpdateTime: time.Now(),
	}}
	m.change(func() { m.instances = append(m.instances, p) })

	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		m.probe(ctx, p)
	}()
	return func() {
		cancel()
		<-done
		m.change(func() { m.instances = slices.DeleteFunc(m.instances, func(other *instance) bool { return other == p }) })
		_ = conn.Close() // it fails only if it has been closed
	}, nil
}

func (m *Manager) change(f func()) {
	m.mu.Lock()
	f()
	m.mu.Unlock()
	m.Changed()
}

// probe keeps an instance's description up to date, and has it restarted if it stays unhealthy.
func (m *Manager) probe(ctx context.Context, p *instance) {
	known, deadline := m.infoOf(p), time.Now().Add(p.Config.HealthTimeout)
	for {
		info := p.fingerprint(ctx, *known)
		if ctx.Err() != nil {
			return
		}
		if !reflect.DeepEqual(info, known) {
			if known.Healthy && !info.Healthy {
				m.Logger.Warn("a storage plugin has become unhealthy", "plugin", info.PluginID, "reason", info.HealthDescription)
			}
			info.UpdateTime, known = time.Now(), info
			m.change(func() { p.info = info })
		}
		pause := probeEveryWhileDown
		switch {
		case info.Healthy:
			pace.Wake(m.healthy)
			pause, deadline = probeEvery, time.Now().Add(probeEvery+p.Config.HealthTimeout)
		case !p.Running():
			deadline = time.Now().Add(p.Config.HealthTimeout)
		case time.Now().After(deadline):
			p.Restart(fmt.Sprintf("The storage plugin has been unhealthy for %v: %s", p.Config.HealthTimeout, info.HealthDescription))
		}
		if !pace.Sleep(ctx, pause) {
			return
		}
	}
}

func (m *Manager) infoOf(p *instance) *model.CSIInfo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return p.info
}

func (p *instance) serves(role string) bool {
	if role == model.CSIController {
		return p.Config.Controls()
	}
	return p.Config.Mounts()
}

// find returns a copy of the instance that serves a plugin in a role: of several, the oldest that is healthy.
func (m *Manager) find(role, pluginID string) (found instance, present bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.instances {
		if p.Config.ID == pluginID && p.serves(role) && (!present || p.info.Healthy && !found.info.Healthy) {
			found, present = *p, true
		}
	}
	return found, present
}

// errNoPlugin means that no task on the node runs the plugin.
var errNoPlugin = errors.New("is not running on this node")

// ready is [Manager.find] for a caller that is about to make a call.
func (m *Manager) ready(role, pluginID string) (instance, error) {
	p, present := m.find(role, pluginID)
	switch {
	case !present:
		return p, fmt.Errorf("plugin %q %w", pluginID, errNoPlugin)
	case !p.info.Healthy:
		return p, fmt.Errorf("plugin %q is unhealthy: %s", pluginID, cmp.Or(p.info.HealthDescription, "it is not ready"))
	}
	return p, nil
}

// Plugins describes the plugins of the node that serve in a role, by ID. It is nil if there are none.
func (m *Manager) Plugins(role string) (infos map[string]*model.CSIInfo) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.instances {
		if other := infos[p.Config.ID]; p.serves(role) && (other == nil || p.info.Healthy && !other.Healthy) {
			if infos == nil {
				infos = map[string]*model.CSIInfo{}
			}
			infos[p.Config.ID] = p.info
		}
	}
	return infos
}
