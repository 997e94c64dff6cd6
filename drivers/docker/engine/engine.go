// Package engine reaches a Docker daemon, for the docker driver in the agent and for the
// supervisor, which collects containers' output even while there is no agent.
package engine

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/internal/pace"
)

const (
	// startPoll is how soon the output of a container that was just created is picked up.
	startPoll = 50 * time.Millisecond
	// Retry paces attempts to reach a daemon that is down.
	Retry = time.Second
)

// Daemon says where a daemon is. Without an endpoint, DOCKER_HOST and its kin say.
type Daemon struct {
	Endpoint string `hcl:"endpoint,optional"`
	TLS      struct {
		Cert string `hcl:"cert,optional"`
		Key  string `hcl:"key,optional"`
		CA   string `hcl:"ca,optional"`
	} `hcl:"tls,block"`
}

// Client returns a client, which connects when it is used.
func (d Daemon) Client() (*client.Client, error) {
	options := []client.Opt{client.FromEnv}
	if d.Endpoint != "" {
		options = []client.Opt{client.WithHost(d.Endpoint)}
	}
	if d.TLS.Cert+d.TLS.Key+d.TLS.CA != "" {
		options = append(options, client.WithTLSClientConfig(d.TLS.CA, d.TLS.Cert, d.TLS.Key))
	}
	return client.New(options...)
}

// Container names a container of a daemon.
type Container struct {
	Daemon Daemon
	ID     string
}

// CopyOutput copies what the container writes after since, until it has ended or is removed.
// It waits for a container that has yet to start, and for a daemon that is down.
func (c Container) CopyOutput(ctx context.Context, since time.Time, stdout, stderr io.Writer) error {
	docker, err := c.Daemon.Client()
	if err != nil {
		return err
	}
	defer docker.Close()
	// complete is true after a stream that the daemon itself ended.
	for pause, complete := time.Duration(0), false; pace.Sleep(ctx, pause); {
		found, err := docker.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
		state := found.Container.State
		switch {
		case errdefs.IsNotFound(err):
			return nil
		case err != nil:
			pause, complete = Retry, false
			continue
		case state.Status == container.StateCreated:
			pause = startPoll
			continue
		case complete && !state.Running:
			return nil
		case complete: // the stream ends a moment before the container is marked as ended
			pause = min(2*pause+startPoll/10, Retry)
		default:
			pause = 0
		}

		options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Follow: true}
		if !since.IsZero() {
			options.Since = since.Format(time.RFC3339Nano)
		}
		stream, err := docker.ContainerLogs(ctx, c.ID, options)
		if client.IsErrConnectionFailed(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("reading the container's log: %w", err)
		}
		err = Demultiplex(stdout, stderr, timedReader{stream, &since}, found.Container.Config.Tty)
		_ = stream.Close()
		if complete = err == nil; !complete {
			pause = Retry
		}
	}
	return ctx.Err()
}

// timedReader notes when it last read anything.
type timedReader struct {
	io.Reader
	last *time.Time
}

func (r timedReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if n > 0 {
		*r.last = time.Now()
	}
	return n, err
}

// Demultiplex copies a stream of the daemon's. That of a terminal has only one part.
func Demultiplex(stdout, stderr io.Writer, stream io.Reader, terminal bool) (err error) {
	if terminal {
		_, err = io.Copy(stdout, stream)
	} else {
		_, err = stdcopy.StdCopy(stdout, stderr, stream)
	}
	return err
}
