// Package runas lets an agent that is root act for a job with only the rights of the job's owner.
package runas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Account names a Unix account of this node.
type Account string

// Agent is the agent's own account.
const Agent Account = ""

// Of returns the account that acts for an allocation. An agent that is not root has only its own.
func Of(alloc *model.Allocation) Account {
	if !alloc.Job.Confined() || os.Geteuid() != 0 {
		return Agent
	}
	// The servers give every task of such a job the same user.
	return Account(cmp.Or(alloc.Group().Tasks[0].User, "nobody"))
}

// Named returns the account of a name, or the agent's own if that is not root.
func Named(name string) Account {
	if os.Geteuid() != 0 {
		return Agent
	}
	return Account(name)
}

func (a Account) lookUp() (*user.User, error) {
	found, err := user.Lookup(string(a))
	if _, notNumber := strconv.Atoi(string(a)); err != nil && notNumber == nil {
		found, err = user.LookupId(string(a))
	}
	if err != nil {
		return nil, fmt.Errorf("looking up user %q on this node: %w", a, err)
	}
	return found, nil
}

// IDs returns the numbers of the account and of its primary group.
func (a Account) IDs() (uid, gid int, _ error) {
	found, err := a.lookUp()
	if err != nil {
		return 0, 0, err
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	return uid, gid, errors.Join(uidErr, gidErr)
}

// DialContext connects from a socket of the account's, so that firewall rules which go by uid apply to it.
func (a Account) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if a == Agent {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	uid, gid, err := a.IDs()
	if err != nil {
		return nil, err
	}
	return dialAs(ctx, uid, gid, network, address)
}

// Do calls f with only the account's rights over files. The goroutines that f starts have the agent's.
func (a Account) Do(f func() error) error {
	if a == Agent {
		return f()
	}
	found, err := a.lookUp()
	if err != nil {
		return err
	}
	groups, err := found.GroupIds()
	if err != nil {
		return fmt.Errorf("looking up the groups of user %q: %w", a, err)
	}
	var ids []int
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return fmt.Errorf("user %q: %w", a, err)
		}
		ids = append(ids, id)
	}
	return withFileRights(ids[0], ids[1], ids[2:], f)
}

// Within returns the account if it has been let into an allocation's folder, and otherwise the agent's.
// From a shell it can then move files and folders there that are closed to it, or link them, and root
// must not open those for it. A container cannot, since nothing moves from one mount to another.
func (a Account) Within(allocation *os.Root) Account {
	// An access list that names anybody shows in the group's bits.
	if info, err := allocation.Stat("."); err == nil && info.Mode()&0o010 == 0 {
		return Agent
	}
	return a
}
