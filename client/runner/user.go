package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// personalVariables point into the home or session of the agent's own user, where another cannot write.
var personalVariables = []string{
	"HOME", "USER", "LOGNAME", "USERNAME", "MAIL",
	"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR",
}

// adoptUser gives a task the HOME, USER and LOGNAME of the account that it runs as, and makes that
// account the owner of its files.
func (t *task) adoptUser(_, _ context.Context, run *runSetup) error {
	capabilities := t.driver.Capabilities()
	name := cmp.Or(run.spec.User, capabilities.DefaultUser)
	if name == "" {
		return nil
	}
	if capabilities.Isolation == driver.IsolationImage {
		// The accounts of an image are its own. For a number that it lacks, Python's getpass, and
		// with it PyTorch, fails unless these are set.
		name, _, _ = strings.Cut(name, ":")
		run.defaults["USER"], run.defaults["LOGNAME"] = name, name
		if !run.isPersons() { // a person's container runs as their account on the node
			return nil
		}
	}
	env := map[string]string{}
	maps.Copy(env, t.alloc.host.Env)
	if run.isPersons() {
		maps.DeleteFunc(env, func(variable, _ string) bool { return !slices.Contains(publicVariables, variable) })
	}
	for _, variable := range personalVariables {
		delete(env, variable)
	}
	account, err := lookUpUser(name)
	if err != nil {
		return fmt.Errorf("looking up user %q on this node: %w", name, err)
	}
	if account != nil {
		env["HOME"], env["USER"], env["LOGNAME"] = account.HomeDir, account.Username, account.Username
		run.owner = ownerOf(account)
	}
	t.inherited.Store(&env)
	return nil
}

// ownerOf leaves files with an agent that is not root, which cannot give them away.
func ownerOf(account *user.User) allocdir.Owner {
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if os.Geteuid() != 0 || uidErr != nil || gidErr != nil {
		return allocdir.Agent
	}
	return allocdir.Owner{UID: uid, GID: gid}
}

// makeHome gives a task that has its folder as its root an empty home there, for ~/.cache and the like.
func (t *task) makeHome(_, _ context.Context, run *runSetup) error {
	inherited := t.inherited.Load()
	if inherited == nil || t.driver.Capabilities().Isolation != driver.IsolationChroot {
		return nil
	}
	if err := t.alloc.Dir.MakeFolder(runas.Of(t.alloc.Spec()), t.name, (*inherited)["HOME"], run.owner); err != nil {
		t.tell(model.EventSetup, "The task has no home folder: "+err.Error()) // many tasks need none
	}
	return nil
}

// lookUpUser finds an account by name or number. os/user asks the C library, so it finds those
// of LDAP and SSSD too. It returns nil for an unknown one, which is for the driver to refuse.
func lookUpUser(name string) (*user.User, error) {
	account, err := user.Lookup(name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); !unknown {
		return account, err
	}
	if _, notNumber := strconv.ParseUint(name, 10, 32); notNumber != nil {
		return nil, nil
	}
	account, err = user.LookupId(name)
	if _, unknown := errors.AsType[user.UnknownUserIdError](err); unknown {
		return nil, nil
	}
	return account, err
}

// isPersons reports whether the task runs as a person, and not as a service's account.
func (run *runSetup) isPersons() bool {
	return run.record.Alloc.Job.Confined() || run.spec.Driver == model.HostDriver
}
