package engine

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// A daemon that shuts down sends its containers their stop signal, and one that crashed does so
// when it is back. A program that then saves its work and exits with 0 has not finished, and the
// API does not tell the two apart. So an exit is believed only if the run of the daemon that
// started the container still takes connections afterwards, or if the daemon has live-restore, with
// which it leaves its containers alone.
const (
	// instanceLabel is the ID of the default bridge network, which each run of a daemon makes anew.
	instanceLabel    = "caravan.engine"
	liveRestoreLabel = "caravan.live_restore"

	// rememberedEvents is how many of its latest events a daemon keeps in memory.
	rememberedEvents = 256
)

// InterruptedExit is the exit of a container that the daemon cut short.
func InterruptedExit(at time.Time) driver.Exit {
	return driver.Exit{Code: -1, Lost: true, Reason: "The task was interrupted by a restart of the Docker engine", At: at}
}

// InstanceLabels returns the labels that a new container needs for [Daemon.Interrupted].
func InstanceLabels(ctx context.Context, docker *client.Client) (map[string]string, error) {
	podman, err := PodmanVersion(ctx, docker)
	if err != nil {
		return nil, err
	}
	if podman != "" {
		return podmanLabels()
	}
	info, err := docker.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, err
	}
	bridge, err := docker.NetworkInspect(ctx, "bridge", client.NetworkInspectOptions{})
	if err != nil && !errdefs.IsNotFound(err) {
		return nil, err
	}
	return map[string]string{instanceLabel: bridge.Network.ID, liveRestoreLabel: strconv.FormatBool(info.Info.LiveRestoreEnabled)}, nil
}

// Interrupted reports whether a container that has ended may have been cut short by the daemon.
// Asked long after the end, it also says so of one that finished before the daemon restarted.
func (d Daemon) Interrupted(ctx context.Context, c container.InspectResponse) (bool, error) {
	// A daemon that is shutting down still answers on old connections, but takes no new one.
	docker, err := d.Client()
	if err != nil {
		return false, err
	}
	defer docker.Close()
	// An exit is lost if the daemon stops before it has answered, so the quickest question comes first.
	bridge, err := docker.NetworkInspect(ctx, "bridge", client.NetworkInspectOptions{})
	if err == nil && bridge.Network.ID == c.Config.Labels[instanceLabel] {
		return false, nil
	}
	now, err := InstanceLabels(ctx, docker)
	if err != nil {
		return false, err
	}
	switch then := c.Config.Labels; {
	case then[liveRestoreLabel] == "true" && now[liveRestoreLabel] == "true":
		return false, nil
	case then[instanceLabel] != "":
		return then[instanceLabel] != now[instanceLabel], nil
	}
	return forgotStart(ctx, docker, c.ID)
}

// forgotStart tells that a daemon without a default bridge has restarted: it remembers no start of
// the container, although it has not had enough events since to have forgotten one.
func forgotStart(ctx context.Context, docker *client.Client, id string) (bool, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream := docker.Events(ctx, client.EventsListOptions{Since: "1", Until: time.Now().Format(time.RFC3339Nano)})
	for range rememberedEvents {
		select {
		case event := <-stream.Messages:
			if event.Actor.ID == id && event.Action == events.ActionStart {
				return false, nil
			}
		case err := <-stream.Err:
			if errors.Is(err, io.EOF) {
				return true, nil
			}
			return false, err
		}
	}
	return false, nil
}

// AwaitEnd returns when the container has ended or is removed, or ctx ends, and reports whether
// the daemon cut it short. It waits for a container that has yet to start, and for a daemon that is down.
func (c Container) AwaitEnd(ctx context.Context) (interrupted bool) {
	for pause := time.Duration(0); pace.Sleep(ctx, pause); pause = Retry {
		interrupted, err := c.awaitEndOnce(ctx)
		if err == nil || errdefs.IsNotFound(err) {
			return interrupted
		}
	}
	return false
}

func (c Container) awaitEndOnce(ctx context.Context) (interrupted bool, err error) {
	docker, err := c.Daemon.Client()
	if err != nil {
		return false, err
	}
	defer docker.Close()
	for {
		found, err := docker.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
		switch state := found.Container.State; {
		case err != nil:
			return false, err
		case state.Status == container.StateCreated:
			pace.Sleep(ctx, startPoll)
		case !state.Running:
			return c.Daemon.Interrupted(ctx, found.Container)
		default:
			waiting := docker.ContainerWait(ctx, c.ID, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
			select {
			case <-waiting.Result:
			case err := <-waiting.Error:
				return false, err
			}
		}
	}
}
