//go:build linux

package docker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	// probeTimeout is how long a daemon may take to answer before it counts as unhealthy.
	probeTimeout = 10 * time.Second
	// createTimeout bounds the steps that are seen through even if the caller gives up.
	createTimeout = 5 * time.Minute
)

// Driver is the docker driver.
type Driver struct {
	// HasLogins says that people log in on this node. Set it before the first task starts.
	HasLogins bool

	config Config
	logs   *supervisor.Client
	log    hclog.Logger
	// dir holds "owner", images/<ID> for each image that we fetched, proofs/, runs/<task ID>/ and pins/<task ID>/.
	dir string
	// owner tells this node's containers from those of others on the same daemon.
	owner string

	connection atomic.Pointer[connection]

	// starting lets an agent that cannot pin mounts start one container at a time.
	starting sync.Mutex
	// imagesInUse is read-locked from fetching an image until a container holds it.
	imagesInUse sync.RWMutex
	// outlines is keyed by an image's ID, so nothing in it can be out of date.
	outlines *lru.Cache[string, *cachedOutline]

	mu       sync.Mutex
	tracked  map[string]bool // the tasks that the agent knows of
	detected bool
	fetches  []*fetch
}

var _ driver.NetworkOwner = (*Driver)(nil)

// New checks the settings and returns the driver, which keeps its state in dir.
func New(logs *supervisor.Client, config Config, dir string, log hclog.Logger) (*Driver, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	docker, err := config.Client()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(dir, "images"), 0o700); err != nil {
		return nil, err
	}
	owner, err := os.ReadFile(filepath.Join(dir, "owner"))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(owner) == 0 {
		owner = []byte(rand.Text())
		err = os.WriteFile(filepath.Join(dir, "owner"), owner, 0o600)
	}
	d := &Driver{config: config, logs: logs, log: log, dir: dir, owner: string(owner), tracked: map[string]bool{}}
	d.outlines, _ = lru.New[string, *cachedOutline](maxOutlines) // it refuses only a size below 1
	d.connection.Store(&connection{client: docker})
	return d, err
}

// Capabilities implements [driver.Driver].
func (*Driver) Capabilities() driver.Capabilities {
	return driver.Capabilities{Isolation: driver.IsolationImage, Mounts: true}
}

// Fingerprint implements [driver.Driver]. A daemon that was seen once stays detected.
func (d *Driver) Fingerprint(ctx context.Context) model.DriverInfo {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	d.noticeUpgrade(ctx)
	attributes, err := d.describeEngine(ctx)
	d.mu.Lock()
	d.detected = d.detected || err == nil
	detected := d.detected
	d.mu.Unlock()
	if err != nil {
		return model.DriverInfo{Detected: detected, HealthDescription: "Failed to connect to the Docker daemon: " + err.Error()}
	}

	attributes["driver.docker"] = "1"
	if d.config.AllowPrivileged {
		attributes["driver.docker.privileged.enabled"] = "true"
	}
	if d.config.Volumes.Enabled {
		attributes["driver.docker.volumes.enabled"] = "true"
	}
	if bridge, err := d.docker().NetworkInspect(ctx, "bridge", client.NetworkInspectOptions{}); err == nil {
		if pools := bridge.Network.IPAM.Config; len(pools) > 0 && pools[0].Gateway.IsValid() {
			attributes["driver.docker.bridge_ip"] = pools[0].Gateway.String()
		}
	}
	return model.DriverInfo{Detected: true, Healthy: true, HealthDescription: "Healthy", Attributes: attributes}
}

// describeEngine returns the attributes that say what answers at the endpoint.
func (d *Driver) describeEngine(ctx context.Context) (map[string]string, error) {
	// If the engine is away, the client's own call says better why.
	if version, _ := engine.PodmanVersion(ctx, d.docker()); version != "" {
		return map[string]string{"driver.docker.podman": "true", "driver.docker.version": version, "driver.docker.os_type": "linux"}, nil
	}
	result, err := d.docker().Info(ctx, client.InfoOptions{})
	return map[string]string{
		"driver.docker.version":  result.Info.ServerVersion,
		"driver.docker.os_type":  result.Info.OSType,
		"driver.docker.runtimes": strings.Join(slices.Sorted(maps.Keys(result.Info.Runtimes)), ","),
	}, err
}

// state is the driver's part of a handle.
type state struct{ ContainerID string }

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, task *driver.Task, progress func(string)) (driver.Handle, error) {
	h := driver.Handle{ID: task.ID}
	d.track(task.ID, true)
	if err := d.startWithGPUs(ctx, task, &h, progress); err != nil {
		d.undoStart(ctx, h)
		return driver.Handle{}, err
	}
	return h, nil
}

// undoStart removes what a failed start has made. A daemon that went away in the middle may
// have started the container, which then holds the task's devices and ports. So it waits for
// the daemon, until ctx ends. What remains is collected as dangling.
func (d *Driver) undoStart(ctx context.Context, h driver.Handle) {
	created := len(h.State) > 0
	for {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
		err := d.destroy(attempt, h, true)
		cancel()
		if !created || !client.IsErrConnectionFailed(err) || !pace.Sleep(ctx, engine.Retry) {
			return
		}
	}
}

func (d *Driver) start(ctx context.Context, task *driver.Task, h *driver.Handle, progress func(string), withoutToolkit bool) error {
	p := &plan{node: d.config, task: task, owner: d.owner, runDir: d.runDir(task.ID), pinDir: d.pinDir(task.ID), withoutToolkit: withoutToolkit}
	if err := jobspec.DecodeConfig(task.Config, &p.config); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	if err := p.build(); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	d.noticeUpgrade(ctx)
	if err := d.equip(ctx, p); err != nil {
		return err
	}
	if err := d.filterAsDocker(ctx, p); err != nil {
		return err
	}
	if err := p.mountPins(); err != nil {
		return err
	}
	from := source{
		DockerConfig: &p.config, taskDir: task.Dir, confined: task.Confined,
		hasVolume: p.hasVolume(), hasGPUs: task.HasNVIDIAGPUs(), ownerEnters: p.ownerEnters(),
		checksUser: d.HasLogins && p.create.Config.User == "",
	}
	if task.Confined {
		from.owner = runas.Named(task.User)
	}
	id, err := d.create(ctx, p.create, from, progress)
	if err != nil {
		return err
	}
	if h.State, err = json.Marshal(state{id}); err != nil {
		return err
	}

	// The supervisor is told first, so that no crash leaves a container without logs.
	watched := driver.Task{
		ID: task.ID, AllocID: task.AllocID, Name: task.Name, Resources: task.Resources, KillSignal: task.KillSignal, KillTimeout: task.KillTimeout,
	}
	if !d.config.DisableLogCollection && p.create.HostConfig.LogConfig.Type != "none" {
		watched.Logs = task.Logs
	}
	if _, err := d.logs.Launch(ctx, &supervisor.Spec{Task: watched, Docker: &engine.Container{Daemon: d.config.Daemon, ID: id}}); err != nil {
		return err
	}
	started, err := d.runTask(ctx, p, id)
	if err != nil {
		return err
	}
	p.describeNetwork(h, started.NetworkSettings)
	return nil
}

// runTask starts a task's container, with no other task able to redirect its mounts.
func (d *Driver) runTask(ctx context.Context, p *plan, id string) (container.InspectResponse, error) {
	if os.Geteuid() != 0 && !d.config.Volumes.Enabled {
		d.starting.Lock()
		defer d.starting.Unlock()
	}
	if err := d.checkUnpinned(ctx, p); err != nil {
		return container.InspectResponse{}, err
	}
	started, err := d.run(ctx, id)
	return started, errors.Join(err, unmountPins(p.pinDir))
}

// create fetches the image and creates a container, in place of an ended one of ours of that name.
func (d *Driver) create(ctx context.Context, options client.ContainerCreateOptions, from source, progress func(string)) (string, error) {
	d.imagesInUse.RLock()
	defer d.imagesInUse.RUnlock()
	var err error
	if from.confined { // by its ID, since its name could be given to another image meanwhile
		options.Config.Image, err = d.pullAsOwner(ctx, from, progress)
	} else {
		err = d.ensureImage(ctx, from, progress)
	}
	if err != nil {
		return "", err
	}
	if from.confined {
		if err := d.checkDeviceFiles(ctx, options.Config.Image, progress); err != nil {
			return "", err
		}
	}
	if from.checksUser {
		if err := d.checkImageUser(ctx, options); err != nil {
			return "", err
		}
	}
	if from.ownerEnters {
		if err := d.enterAsOwner(ctx, options.Config); err != nil {
			return "", err
		}
	}
	if from.confined {
		if err := d.checkMountPoints(ctx, options, from.hasVolume && from.hasGPUs); err != nil {
			return "", err
		}
	}
	// The daemon finishes a creation that we abandon, and we would not learn of the container.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
	defer cancel()
	instance, err := engine.InstanceLabels(ctx, d.docker())
	if err != nil {
		return "", fmt.Errorf("creating the container: %w", err)
	}
	maps.Copy(options.Config.Labels, instance)
	id, err := d.createContainer(ctx, options)
	if errdefs.IsConflict(err) {
		if old, inspectErr := d.inspect(ctx, options.Name); inspectErr == nil && old.Config.Labels[ownerLabel] == d.owner {
			if err = d.remove(ctx, old.ID); err == nil {
				id, err = d.createContainer(ctx, options)
			}
		}
	}
	if errdefs.IsInvalidArgument(err) {
		return "", fmt.Errorf("%w: creating the container: %w", driver.ErrInvalid, err)
	} else if err != nil {
		return "", fmt.Errorf("creating the container: %w", err)
	}
	if from.confined {
		if err := d.checkAnnotations(ctx, id); err != nil {
			return "", errors.Join(err, d.remove(ctx, id))
		}
	}
	return id, nil
}

// run starts a container. A daemon that goes away before it answers may have started it even so,
// and the work may have finished by the time that it is back. So its record decides, not its answer.
func (d *Driver) run(ctx context.Context, id string) (container.InspectResponse, error) {
	_, startErr := d.docker().ContainerStart(ctx, id, client.ContainerStartOptions{})
	if errdefs.IsInvalidArgument(startErr) || engine.CannotExecute(startErr) {
		return container.InspectResponse{}, fmt.Errorf("%w: starting the container: %w", driver.ErrInvalid, startErr)
	}
	c, err := d.inspect(ctx, id)
	for client.IsErrConnectionFailed(err) && pace.Sleep(ctx, engine.Retry) {
		c, err = d.inspect(ctx, id)
	}
	switch {
	case startErr == nil, err == nil && hasStarted(c):
		return c, err
	case client.IsErrConnectionFailed(startErr):
		return container.InspectResponse{}, fmt.Errorf("the start was interrupted by a restart of the Docker engine: %w", startErr)
	default:
		return container.InspectResponse{}, fmt.Errorf("starting the container: %w", startErr)
	}
}

func hasStarted(c container.InspectResponse) bool {
	at, err := time.Parse(time.RFC3339Nano, c.State.StartedAt)
	return err == nil && !at.IsZero() && c.State.Error == ""
}

func (d *Driver) inspect(ctx context.Context, id string) (container.InspectResponse, error) {
	result, err := d.docker().ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil && !errdefs.IsNotFound(err) && d.noticeUpgrade(ctx) {
		result, err = d.docker().ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	}
	return result.Container, err
}

func (d *Driver) remove(ctx context.Context, id string) error {
	_, err := d.docker().ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// list returns this node's containers that have a label, given as "key" or "key=value".
func (d *Driver) list(ctx context.Context, label string) ([]container.Summary, error) {
	filters := client.Filters{}.Add("label", ownerLabel+"="+d.owner, label)
	result, err := d.docker().ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	return result.Items, err
}

// find returns a task's container.
func (d *Driver) find(ctx context.Context, h driver.Handle) (container.InspectResponse, error) {
	var s state
	if len(h.State) == 0 {
		found, err := d.list(ctx, runLabel+"="+h.ID)
		if err != nil {
			return container.InspectResponse{}, err
		} else if len(found) == 0 {
			return container.InspectResponse{}, driver.ErrNotFound
		}
		s.ContainerID = found[0].ID
	} else if err := json.Unmarshal(h.State, &s); err != nil {
		return container.InspectResponse{}, fmt.Errorf("%w: unreadable handle: %w", driver.ErrNotFound, err)
	}
	c, err := d.inspect(ctx, s.ContainerID)
	if errdefs.IsNotFound(err) {
		err = fmt.Errorf("%w: its container was removed", driver.ErrNotFound)
	}
	return c, err
}

func (d *Driver) track(id string, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if known {
		d.tracked[id] = true
	} else {
		delete(d.tracked, id)
	}
}

// runDir holds the files that are mounted into one run of a task.
func (d *Driver) runDir(id string) string { return filepath.Join(d.dir, "runs", "run-"+id) }
