package slurm

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
)

func localUser() string {
	me, _ := user.Current() // an account without a name goes by $USER
	return cmp.Or(model.Value(me).Username, os.Getenv("USER"))
}

// userNames returns a list of users with each UID that this machine knows replaced by its name.
func userNames(users []string) (names []string) {
	for _, name := range users {
		if _, err := strconv.ParseUint(name, 10, 32); err == nil {
			owner, _ := user.LookupId(name) // an unknown number may be somebody's name in the cluster
			name = cmp.Or(model.Value(owner).Username, name)
		}
		names = append(names, name)
	}
	return names
}

// unixAccount is what this machine knows of a job's owner. The cluster knows only the name.
type unixAccount struct{ uid, gid, group string }

// accounts spares a listing one lookup for each row, which may be a call to a directory server.
var accounts sync.Map

func (r row) account() unixAccount {
	if known, found := accounts.Load(r.user()); found {
		return known.(unixAccount)
	}
	account := unixAccount{"N/A", "N/A", "N/A"}
	if owner, err := user.Lookup(r.user()); err == nil {
		group, _ := user.LookupGroupId(owner.Gid) // one without a name goes by its number
		account = unixAccount{owner.Uid, owner.Gid, cmp.Or(model.Value(group).Name, owner.Gid)}
	}
	accounts.Store(r.user(), account)
	return account
}
