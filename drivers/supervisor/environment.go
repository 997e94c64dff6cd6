//go:build linux

package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A task's environment has its tokens and its user's secrets, so it is kept out of the record on disk.
// A successor still needs it, to run commands beside the task. The shim therefore holds it in a file
// that is only in memory, and that goes when the task does.

// environmentFile returns such a file, for a shim to inherit.
func environmentFile(env map[string]string) (*os.File, error) {
	fd, err := unix.MemfdCreate("environment", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("making a file for the task's environment: %w", err)
	}
	file := os.NewFile(uintptr(fd), "environment")
	if err := json.NewEncoder(file).Encode(env); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// forDisk returns the record as it is stored. Only a task on the host that has no shim, as in a build
// without cgo, has its environment there. Docker's engine keeps a container's.
func (r record) forDisk() record {
	if r.ShimHoldsEnv || r.Spec.Docker != nil {
		spec := *r.Spec
		spec.Env = nil
		r.Spec = &spec
	}
	return r
}

// recoverEnvironment reads the environment back from the shim of a task that is being taken over.
func (t *task) recoverEnvironment() error {
	if t.shim == nil {
		return errors.New("its shim and its supervisor were both killed")
	}
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/fd/%d", t.Shim.PID, environmentFD))
	if err != nil {
		return err
	}
	if t.shim.gone() { // the file may then have been another process's
		return errors.New("its shim has ended")
	}
	return json.Unmarshal(text, &t.Spec.Env)
}
