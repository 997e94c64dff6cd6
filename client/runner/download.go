package runner

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// download puts the dispatch payload and the artifacts in place, before the first run only.
func (t *task) download(_, wanted context.Context, run *runSetup) error {
	a, record, spec := t.alloc, run.record, run.spec
	if record.Tasks[t.name].Downloaded {
		return nil
	}
	if spec.DispatchPayload != nil && spec.DispatchPayload.File != "" && record.Alloc.Job.Dispatched {
		name, err := a.Dir.Resolve(t.name, filepath.Join(allocdir.Local, spec.DispatchPayload.File))
		if err == nil {
			err = a.Dir.WriteFileAs(runas.Of(record.Alloc), name, record.Alloc.Job.Payload, 0o755, run.owner)
		}
		if err != nil {
			return fmt.Errorf("writing the dispatch payload: %w", err)
		}
	}
	if len(spec.Artifacts) > 0 {
		t.tell(model.EventDownloading, "Client is downloading artifacts")
		env := t.env(record, driver.IsolationNone)
		fetch := a.host.Artifacts.Fetch
		if record.Alloc.Job.Confined() {
			fetch = a.host.Artifacts.AsOwner(runas.Of(record.Alloc)).Fetch
		}
		for _, artifact := range spec.Artifacts {
			owner, err := artifactOwner(run, artifact)
			if err == nil {
				err = fetch(wanted, a.Dir, t.name, owner, artifact, env)
			}
			if err != nil {
				return newStartError(model.EventDownloadFailed, err)
			}
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	t.record.Downloaded = true
	return nil
}

// artifactOwner returns who gets an artifact's files. A container's user gets them only with chown, and
// may be numbers that the node does not know, as in "1000" or "1000:1000".
func artifactOwner(run *runSetup, artifact *model.Artifact) (allocdir.Owner, error) {
	name := run.spec.User
	if run.owner != allocdir.Agent || !artifact.Chown || name == "" {
		return run.owner, nil
	}
	uid, gid, _ := strings.Cut(name, ":")
	account, err := lookUpUser(uid)
	if err != nil {
		return allocdir.Agent, fmt.Errorf("chown: looking up user %q on this node: %w", uid, err)
	}
	if account != nil {
		uid, gid = account.Uid, cmp.Or(gid, account.Gid)
	}
	user, userErr := strconv.Atoi(uid)
	group, groupErr := strconv.Atoi(cmp.Or(gid, "-1"))
	if userErr != nil || groupErr != nil {
		return allocdir.Agent, fmt.Errorf(`chown: this node does not know %q; give the task's user as numbers, such as "1000:1000"`, name)
	}
	return allocdir.Owner{UID: user, GID: group}, nil
}
