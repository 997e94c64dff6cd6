package engine

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/internal/pace"
)

// Podman offers Docker's API, and differs in two ways that matter here. It has no daemon, so only a
// restart of the machine cuts its containers short. And its API gives a log's times in whole seconds
// and joins lines wrongly, so the output is read from the file that Podman's monitor, conmon, writes.

// podmanLabel marks a container of Podman's.
const podmanLabel = "caravan.podman"

// PodmanVersion returns nothing unless Podman answers in Docker's place. It reads a header of the answer to
// a ping, which the client does not pass on. Podman's own calls for its version are slow: they ask the package manager.
func PodmanVersion(ctx context.Context, docker *client.Client) (string, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return docker.Dialer()(ctx) }
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+client.DummyHost+"/_ping", nil)
	if err != nil {
		return "", err
	}
	reply, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	return reply.Header.Get("Libpod-Api-Version"), reply.Body.Close()
}

// PodmanMount has Podman mount a container's files, until that is removed, and returns their folder.
func PodmanMount(ctx context.Context, docker *client.Client, id string) (folder string, _ error) {
	text, err := callPodman(ctx, docker, http.MethodPost, "containers/"+id+"/mount")
	if err != nil {
		return "", fmt.Errorf("mounting a container's files: %w", err)
	}
	return strings.Trim(string(text), "\"\n"), nil // its releases answer in JSON or in plain text
}

// PodmanAnnotations returns those that Podman will give a container's runtime. Docker's API does not show them.
func PodmanAnnotations(ctx context.Context, docker *client.Client, id string) (map[string]string, error) {
	text, err := callPodman(ctx, docker, http.MethodGet, "containers/"+id+"/json")
	if err != nil {
		return nil, fmt.Errorf("reading a container's annotations: %w", err)
	}
	var container struct {
		Config struct{ Annotations map[string]string }
	}
	err = json.Unmarshal(text, &container)
	return container.Config.Annotations, err
}

// callPodman returns the answer of a route of Podman's own API.
func callPodman(ctx context.Context, docker *client.Client, method, route string) ([]byte, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return docker.Dialer()(ctx) }
	request, err := http.NewRequestWithContext(ctx, method, "http://"+client.DummyHost+"/v4.0.0/libpod/"+route, nil)
	if err != nil {
		return nil, err
	}
	reply, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %.300s", reply.Status, text)
	}
	return text, err
}

// CannotExecute reports whether Podman could not start a container for want of its program. It gives that no status of its own.
func CannotExecute(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "a command that was not found") || strings.Contains(err.Error(), "OCI permission denied"))
}

func podmanLabels() (map[string]string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return map[string]string{podmanLabel: "true", instanceLabel: strings.TrimSpace(string(boot))}, err
}

var errLogReplaced = errors.New("lines may be missing, since Podman began a new log while none was being copied; " +
	"a larger max-size in the task's logging block keeps more")

// copyFile copies from conmon's file, and returns nil after a round that began when the container had ended.
// At max-size conmon puts a new file in its place. The old one is then read to its end through its descriptor.
func (c *copier) copyFile(ctx, running context.Context, path string) error {
	for resumed := true; ; resumed = false {
		last := running.Err() != nil
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) && ctx.Err() == nil && !last {
			pace.Sleep(running, startPoll) // the container has yet to start
			continue
		}
		if err != nil {
			return err
		}
		if resumed && c.cursor.Offset > 0 && !firstTime(file).Equal(c.cursor.FileBegan) {
			c.sink.Dropped(errLogReplaced)
			resumed = false
		}
		if !resumed {
			c.cursor.Offset = 0
		}
		replaced, err := c.followFile(ctx, running, file)
		if err := errors.Join(err, file.Close()); err != nil || !replaced {
			return err
		}
	}
}

// followFile copies one file until another has its name, or the container has ended.
func (c *copier) followFile(ctx, running context.Context, file *os.File) (replaced bool, _ error) {
	opened, err := file.Stat()
	if err != nil {
		return false, err
	}
	for ; ctx.Err() == nil; pace.Sleep(running, roundPause) {
		// Both are found out first, so that the round after them sees all that the file will ever hold.
		ended := running.Err() != nil
		named, err := os.Stat(file.Name())
		replaced = err == nil && !os.SameFile(opened, named)
		if err := c.copyRecords(file); err != nil || replaced || ended {
			return replaced, err
		}
	}
	return false, ctx.Err()
}

// copyRecords copies the whole records beyond the cursor.
func (c *copier) copyRecords(file *os.File) error {
	defer c.flush()
	if _, err := file.Seek(c.cursor.Offset, io.SeekStart); err != nil {
		return err
	}
	for records := bufio.NewReader(file); ; {
		record, err := records.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // conmon has yet to write the rest of the last one
		}
		if err != nil {
			return err
		}
		at, stderr, text := parseRecord(record)
		if c.cursor.Offset == 0 {
			c.cursor.FileBegan = at
		}
		c.cursor.Offset += int64(len(record))
		c.cursor.Messages++
		c.buffer(stderr, text)
	}
}

// parseRecord reads "TIME STREAM TAG TEXT\n". With the tag P, the text is part of a line, and the newline is not its own.
func parseRecord(record []byte) (at time.Time, stderr bool, text []byte) {
	fields := bytes.SplitN(record, []byte(" "), 4)
	if len(fields) < 4 || at.UnmarshalText(fields[0]) != nil {
		return time.Time{}, true, record // as after a full disk
	}
	text = fields[3]
	if string(fields[2]) == "P" {
		text = bytes.TrimSuffix(text, []byte("\n"))
	}
	return at, string(fields[1]) == "stderr", text
}

func firstTime(file *os.File) time.Time {
	record, _ := bufio.NewReader(file).ReadBytes('\n') // without one, there is no time
	at, _, _ := parseRecord(record)
	return at
}
