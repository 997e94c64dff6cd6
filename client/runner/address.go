package runner

import (
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/machine/tcpowner"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Addresses returns those at which the node reaches a port of the allocation's tasks. The
// node's loopback is among them only if a task could reach that itself.
func (a *Alloc) Addresses(port int) ([]string, error) {
	running, err := a.chosen("")
	if err != nil {
		return nil, err
	}
	record := a.snapshot()
	if record.Network != nil {
		if address := model.Value(record.NetworkStatus).Address; address != "" {
			return []string{address}, nil
		}
		return nil, fmt.Errorf("%w: the allocation's network has no address", driver.ErrInvalid)
	}
	for _, t := range running {
		spec := record.Alloc.Group().Task(t.name)
		if spec.Config["network_mode"] == "host" || t.driver.Capabilities().Isolation != driver.IsolationImage {
			return []string{"127.0.0.1", "::1"}, checkListener(record.Alloc.Job, spec.User, port)
		}
		if handle, err := t.handle(); err == nil && handle.IP != "" {
			return []string{handle.IP}, nil
		}
	}
	return nil, fmt.Errorf("%w: the allocation's tasks have no network", driver.ErrInvalid)
}

// checkListener refuses a port of the node's own network that is not the owner's. The agent connects
// as root, and another account that took the port first would be sent the owner's notebook token.
func checkListener(job *model.Job, account string, port int) error {
	if !job.Confined() {
		return nil
	}
	owner, err := userID(account)
	if err != nil {
		return err
	}
	listeners := tcpowner.Listeners(port)
	if len(listeners) == 0 {
		return fmt.Errorf("nothing listens on port %d yet: %w", port, ErrNotRunning)
	}
	if slices.ContainsFunc(listeners, func(uid int) bool { return uid != owner }) {
		return fmt.Errorf("%w: another account listens on port %d of the job's node; have the job use another", driver.ErrInvalid, port)
	}
	return nil
}
