package state

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

func init() {
	register[DeleteQueueObject]("queues-delete")
	register[StopQueue]("queue-stop")
	register[ActivateCheck]("check-activate")
}

// DeleteQueueObject deletes one object, and says so in the result's Changes. A
// queue whose quota is held goes once it is not; anything else in use is refused.
type DeleteQueueObject struct {
	Kind model.QueueKind
	// Namespace is read for a local queue only.
	Namespace string `cbor:",omitempty"`
	Name      string
}

func (c DeleteQueueObject) apply(tx *Txn) error {
	queues := Queues.All(tx)
	switch c.Kind {
	case model.KindTopology:
		return deleteObject(tx, Topologies, c, c.Name,
			userAmong("flavor", Flavors, Flavors.All(tx), func(f *model.Flavor) bool { return f.Topology == c.Name }))
	case model.KindFlavor:
		return deleteObject(tx, Flavors, c, c.Name,
			userAmong("queue", Queues, queues, func(q *model.Queue) bool { return listsFlavor(q.Quotas, c.Name) }),
			userAmong("cohort", Cohorts, Cohorts.All(tx), func(o *model.Cohort) bool { return listsFlavor(o.Quotas, c.Name) }),
			userAmong("job", Workloads, Holders(tx, ""), func(w *model.Workload) bool { return w.Admission.Uses(c.Name) }))
	case model.KindCohort:
		return deleteObject(tx, Cohorts, c, c.Name,
			userAmong("queue", Queues, queues, func(q *model.Queue) bool { return q.Cohort == c.Name }),
			userAmong("cohort", Cohorts, Cohorts.All(tx), func(o *model.Cohort) bool { return o.Parent == c.Name }))
	case model.KindAdmissionCheck:
		return deleteObject(tx, AdmissionChecks, c, c.Name, userAmong("queue", Queues, queues, func(q *model.Queue) bool {
			return slices.ContainsFunc(q.Checks, func(use *model.QueueCheck) bool { return use.Name == c.Name })
		}))
	case model.KindPriorityClass:
		return deleteObject(tx, PriorityClasses, c, c.Name,
			userAmong("job", Workloads, workloadsByRole.Find(tx, roleOfClass(c.Name)), func(*model.Workload) bool { return true }))
	case model.KindLocalQueue:
		return c.deleteLocalQueue(tx)
	case model.KindQueue:
		return c.deleteQueue(tx)
	}
	return fmt.Errorf("%w: there is no kind %q to delete", ErrInvalid, c.Kind)
}

func (c DeleteQueueObject) deleteLocalQueue(tx *Txn) error {
	key, local := Key(c.Namespace, c.Name), model.LocalQueueKey{Namespace: c.Namespace, Name: c.Name}
	if LocalQueues.Get(tx, key) == nil && LocalQueue(tx, local) != nil {
		return fmt.Errorf("%w: local queue %q comes from the namespaces of queue %q; remove it there", ErrInvalid, local, c.Name)
	}
	err := deleteObject(tx, LocalQueues, c, key, userAmong("job", Workloads, Workloads.Prefix(tx, Key(c.Namespace, "")),
		func(w *model.Workload) bool { return w.LocalQueue == c.Name && w.Phase != model.WorkloadFinished }))
	if used := PastUsage(tx, local); err == nil && used != nil {
		pastUsage.delete(tx, used)
	}
	return err
}

func (c DeleteQueueObject) deleteQueue(tx *Txn) error {
	q := Queues.Get(tx, c.Name)
	if q == nil {
		return fmt.Errorf("queue %q %w", c.Name, ErrNotFound)
	}
	if !hasHolders(tx, c.Name) {
		// Jobs that wait would be left waiting for a queue that nobody means to bring back.
		return deleteObject(tx, Queues, c, c.Name, userAmong("waiting job", Workloads, Workloads.All(tx), func(w *model.Workload) bool {
			return w.Phase == model.WorkloadQueued && w.LocalQueue != "" && model.Value(LocalQueue(tx, w.LocalQueueKey())).Queue == c.Name
		}))
	}
	q = edit(q)
	q.Deleting, q.ModifyIndex = true, tx.Index()
	Queues.put(tx, q)
	tx.reportChange(c.Kind, c.Name, model.ObjectDeleting)
	return nil
}

func listsFlavor(quotas []*model.FlavorQuota, flavor string) bool {
	return slices.ContainsFunc(quotas, func(q *model.FlavorQuota) bool { return q.Flavor == flavor })
}

// userAmong names the first of some rows that uses an object, or returns nothing.
func userAmong[T any](kind string, table *Table[T], rows iter.Seq[*T], uses func(*T) bool) string {
	for row := range rows {
		if uses(row) {
			return fmt.Sprintf("%s %q", kind, strings.Replace(table.key(row), separator, "/", 1))
		}
	}
	return ""
}

func deleteObject[T any](tx *Txn, table *Table[T], c DeleteQueueObject, key string, users ...string) error {
	kind, row := strings.ReplaceAll(string(c.Kind), "_", " "), table.Get(tx, key)
	if row == nil {
		return fmt.Errorf("%s %q %w", kind, c.Name, ErrNotFound)
	}
	for _, user := range users {
		if user != "" {
			return fmt.Errorf("%w: %s %q is in use by %s", ErrConflict, kind, c.Name, user)
		}
	}
	table.delete(tx, row)
	tx.reportChange(c.Kind, key, model.ObjectDeleted)
	return nil
}

// StopQueue holds, drains or resumes a queue, or with a Namespace a local queue.
type StopQueue struct {
	Namespace string `cbor:",omitempty"`
	Name      string
	Policy    model.StopPolicy
}

func (c StopQueue) apply(tx *Txn) error {
	if c.Policy != model.StopNone && c.Policy != model.StopHold && c.Policy != model.StopDrain {
		return fmt.Errorf("%w: %q is no stop policy", ErrInvalid, c.Policy)
	}
	if c.Namespace == "" {
		q := Queues.Get(tx, c.Name)
		if q == nil {
			return fmt.Errorf("queue %q %w", c.Name, ErrNotFound)
		}
		q = edit(q)
		q.StopPolicy = c.Policy
		tx.putQueue(q)
		return nil
	}
	key := model.LocalQueueKey{Namespace: c.Namespace, Name: c.Name}
	l := LocalQueue(tx, key)
	if l == nil {
		return fmt.Errorf("local queue %q %w", key, ErrNotFound)
	}
	l = edit(l)
	l.StopPolicy = c.Policy
	tx.putLocalQueue(l)
	return nil
}

// ActivateCheck is how a controller says whether it is able to answer its check.
type ActivateCheck struct {
	Name    string
	Active  bool
	Message string `cbor:",omitempty"`
}

func (c ActivateCheck) apply(tx *Txn) error {
	check := AdmissionChecks.Get(tx, c.Name)
	if check == nil {
		return fmt.Errorf("admission check %q %w", c.Name, ErrNotFound)
	}
	check = edit(check)
	check.Active, check.Message = c.Active, c.Message
	tx.putCheck(check)
	return nil
}
