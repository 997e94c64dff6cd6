//go:build linux

package docker

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// confine runs a confined task's container as its owner's account on this node. The IDs are given
// as numbers, since the image, which is the user's to choose, says what a name stands for.
func (p *plan) confine() error {
	if !p.task.Confined {
		return nil
	}
	account, err := supervisor.LookUpAccount(p.task.User)
	if err != nil {
		return err
	}
	host := p.create.HostConfig
	p.create.Config.User = fmt.Sprintf("%d:%d", account.Uid, account.Gid)
	host.GroupAdd = nil
	for _, group := range account.Groups {
		host.GroupAdd = append(host.GroupAdd, strconv.FormatUint(uint64(group), 10))
	}
	host.CapDrop, host.CapAdd = []string{"ALL"}, nil
	host.SecurityOpt = []string{"no-new-privileges"}
	return nil
}

// opener returns the account with whose rights a path in a task's allocation is followed.
func opener(task *driver.Task) runas.Account {
	if !task.Confined {
		return runas.Agent
	}
	owner := runas.Named(task.User)
	allocation, err := os.OpenRoot(filepath.Dir(task.Dir))
	if err != nil {
		return owner
	}
	defer allocation.Close()
	return owner.Within(allocation)
}

// confinedMountOptions leave out shared propagation, by which the container's other mounts would appear on the
// node, and Podman's own options, with which root changes owners or writes an overlay to a folder of the job's choice.
var confinedMountOptions = []string{"", "ro", "rw", "z", "Z", "private", "rprivate", "slave", "rslave"}

func (p *plan) checkMountOptions(options ...string) error {
	for _, option := range options {
		if p.task.Confined && !slices.Contains(confinedMountOptions, option) {
			return fmt.Errorf("a job that runs as its owner cannot give a mount the option %q", option)
		}
	}
	return nil
}
