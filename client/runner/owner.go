package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/machine/unixid"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// publicVariables are all that a person's task inherits of the agent's environment, which is root's.
var publicVariables = []string{"PATH", "LANG", "LC_ALL", "TZ"}

// closeFolder keeps the node's other accounts out of the allocation's folder. Isolated tasks are given
// their part of it by root, so only those that see the node's files need a way in.
func (a *Alloc) closeFolder(_, _ context.Context) error {
	alloc := a.Spec()
	if alloc.Job.RunsAs != "" {
		if err := a.Dir.Pin(a.taskNames()); err != nil {
			return fmt.Errorf("protecting the tasks' folders: %w", err)
		}
	}
	// Inherited data may hold what an earlier version's owner moved there from a shell. Letting them in
	// here too has the agent read it with their rights. See [runas.Account.Within].
	disk := model.Value(alloc.Group().EphemeralDisk)
	inherits := alloc.Job.Confined() && alloc.PreviousAllocation != "" && (disk.Sticky || disk.Migrate)
	var accounts []uint32
	for _, t := range a.tasks {
		name := alloc.Group().Task(t.name).User
		if t.driver == nil || t.driver.Capabilities().Isolation != driver.IsolationNone && !inherits {
			continue
		}
		if name == "" {
			name = t.driver.Capabilities().DefaultUser
		}
		uid, err := userID(name)
		if err == nil && uid != os.Geteuid() { // a task whose account is unknown will say so itself
			accounts = append(accounts, uint32(uid))
		}
	}
	err := a.Dir.Close(accounts)
	if errors.Is(err, errors.ErrUnsupported) && alloc.Job.RunsAs == "" {
		return os.Chmod(string(a.Dir), 0o755) // as before there were users, or the task could not start
	}
	return err
}

// checkAccount is the node's own guard of whom a task runs as.
func (t *task) checkAccount(_, _ context.Context, run *runSetup) error {
	job, spec := run.record.Alloc.Job, run.spec
	var err error
	switch {
	case job.Confined():
		err = t.alloc.host.checkOwnersAccount(job, spec.User)
	case spec.Driver == model.HostDriver && job.RunsAs == "":
		err = errors.New("the servers have not said whom this host task runs as; upgrade them, and submit the job again")
	}
	if err != nil {
		return &startError{error: err, kind: model.EventFailedValidation, permanent: true}
	}
	run.task.Confined = job.Confined()
	return nil
}

// checkOwnersAccount refuses an account that is no person's. A login node or an identity provider
// can give any name, and only this node knows what the name stands for here.
func (h *Host) checkOwnersAccount(job *model.Job, name string) error {
	uid, err := userID(name)
	switch {
	case err != nil:
		return err
	case uid == 0:
		return fmt.Errorf("the owner's account, %q, is root on this node", name)
	case job.OwnerAccount == "": // the servers have chosen nobody, and only drivers that isolate
		return nil
	case !unixid.IsOrdinary(uint32(uid)) && !slices.Contains(h.SystemAccounts, name):
		return fmt.Errorf("the owner's account, %q, is a system account on this node, and not in the client option user.system_accounts", name)
	}
	return nil
}

// userID returns the number of an account of this node.
func userID(name string) (int, error) {
	account, err := lookUpUser(name)
	if err != nil {
		return 0, fmt.Errorf("looking up user %q on this node: %w", name, err)
	} else if account == nil {
		return 0, fmt.Errorf("this node has no account %q", name)
	}
	return strconv.Atoi(account.Uid)
}
