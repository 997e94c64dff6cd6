package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// clusterKey is the meta key that marks an entry as one cluster's own.
const clusterKey = "caravan-cluster"

// Check reports why a job's gateways could not have their entries now. It changes nothing.
func (m *Mesh) Check(ctx context.Context, job *model.Job) error {
	tx := m.Store.Read()
	if err := checkConflicts(tx, job); err != nil {
		return err
	}
	for _, e := range entriesOf(job) {
		if _, _, err := m.compare(ctx, tx, e); err != nil {
			return err
		}
	}
	return nil
}

// Register writes the entries of a job's gateways, and then calls commit to store the job. So its
// submitter hears at once what Consul has against them. After any error the entries are as they were.
func (m *Mesh) Register(ctx context.Context, job *model.Job, commit func() error) error {
	m.entries.Lock()
	defer m.entries.Unlock()
	if err := m.Check(ctx, job); err != nil {
		return err
	}
	err := m.writeAll(ctx, entriesOf(job))
	if err == nil {
		err = commit()
	}
	if err != nil {
		_ = m.syncEntries(ctx, m.Store.Read()) // the leader's loop repeats it, and logs what fails
	}
	return err
}

// writeAll records even the entries that the state has. A request that is run again after an
// election gets its first results only if it commits the same commands in the same order.
func (m *Mesh) writeAll(ctx context.Context, entries []entry) error {
	for _, e := range entries {
		if _, err := m.Commit(ctx, state.PutGatewayEntry{Entry: e.GatewayEntry}); err != nil {
			return err
		}
		if err := m.write(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// checkConflicts refuses a gateway that another group or job declares in another way. Equal ones share their entry.
func checkConflicts(tx state.ReadTx, job *model.Job) error {
	own := map[string]entry{}
	conflicts := func(e entry) bool {
		first, found := own[e.key()]
		return found && !sameSettings(first.inConsul(nil), e.inConsul(nil))
	}
	for _, e := range entriesOf(job) {
		if conflicts(e) {
			return fmt.Errorf("%w: two groups want different settings in %s; give one gateway another name", ErrRefused, e)
		}
		own[e.key()] = e
	}
	for record := range state.ConnectJobs(tx) {
		if record.Key() == job.Key() {
			continue
		}
		for _, e := range entriesOf(record.Spec()) {
			if !conflicts(e) {
				continue
			}
			other := "a job of another namespace" // which the caller may not be allowed to see
			if e.Job.Namespace == job.Namespace {
				other = fmt.Sprintf("job %q", e.Job.ID)
			}
			return fmt.Errorf("%w: %s has other settings in %s; stop that job, or give the gateway another name", ErrRefused, other, e)
		}
	}
	return nil
}

func isOurs(tx state.ReadTx, stored api.ConfigEntry) bool {
	id := state.Cluster(tx).ID
	return id != "" && stored.GetMeta()[clusterKey] == id
}

// compare returns what Consul has under the entry's name, or nil, and whether that will do. Somebody
// else's entry will if it has the same settings, as when two regions run one gateway.
func (m *Mesh) compare(ctx context.Context, tx state.ReadTx, e entry) (stored api.ConfigEntry, current bool, err error) {
	if stored, err = m.Consul.ConfigEntry(ctx, e.Namespace, e.Kind, e.Name); err != nil {
		return nil, false, describe("reading", e, err)
	}
	if stored == nil {
		return nil, false, nil
	}
	current = sameSettings(stored, e.inConsul(nil))
	if !current && !isOurs(tx, stored) {
		return nil, false, fmt.Errorf(`%w: Consul has %s with other settings, and this cluster did not make it; `+
			`give the gateway another name, or run "consul config delete -kind %s -name %s"`, ErrRefused, e, e.Kind, e.Name)
	}
	return stored, current, nil
}

// describe takes any reply for a refusal, since Consul answers an invalid entry with status 500.
func describe(action string, e entry, err error) error {
	if consul.Answered(err) {
		return fmt.Errorf("%w by Consul, %s %s: %w", ErrRefused, action, e, err)
	}
	return fmt.Errorf("%s %s in Consul: %w", action, e, err)
}

func (m *Mesh) write(ctx context.Context, e entry) error {
	tx := m.Store.Read()
	if row := state.GatewayEntries.Get(tx, e.key()); row == nil || *row != e.GatewayEntry {
		if _, err := m.Commit(ctx, state.PutGatewayEntry{Entry: e.GatewayEntry}); err != nil {
			return err
		}
	}
	stored, current, err := m.compare(ctx, tx, e)
	if err != nil || current {
		return err
	}
	var index uint64
	if stored != nil {
		index = stored.GetModifyIndex()
	}
	id := state.Cluster(tx).ID
	if id == "" {
		return errors.New("the cluster has no ID yet with which to mark its entries; finish upgrading its servers")
	}
	meta := map[string]string{"external-source": "nomad", clusterKey: id}
	if err := m.Consul.PutConfigEntry(ctx, e.Namespace, e.inConsul(meta), index); err != nil {
		return describe("writing", e, err)
	}
	return nil
}

func (m *Mesh) tendEntries(ctx context.Context) (state.ReadTx, error) {
	m.entries.Lock()
	defer m.entries.Unlock()
	tx := m.Store.Watch()
	return tx, m.syncEntries(ctx, tx)
}

// syncEntries writes the entries that jobs want, and removes those that nothing uses any more. It holds the lock.
func (m *Mesh) syncEntries(ctx context.Context, tx state.ReadTx) (failure error) {
	wanted := map[string]entry{}
	for record := range state.ConnectJobs(tx) {
		for _, e := range entriesOf(record.Spec()) {
			wanted[e.key()] = e
		}
	}
	var steps []func() error
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		steps = append(steps, func() error { return m.write(ctx, wanted[key]) })
	}
	for row := range state.GatewayEntries.All(tx) {
		e := entry{GatewayEntry: *row}
		if _, found := wanted[e.key()]; !found && !stillRuns(tx, e) {
			steps = append(steps, func() error { return m.remove(ctx, tx, e) })
		}
	}
	for _, step := range steps {
		err := step()
		failure = cmp.Or(failure, err)
		if err != nil && !errors.Is(err, ErrRefused) {
			break // a Consul that is away is so for all
		}
	}
	return failure
}

// stillRuns reports whether a gateway that no job wants any more has yet to stop. Without its entry it would drop its connections.
// It may be that of the job which last declared it, even if that is purged, or of a child or a job that shared it.
func stillRuns(tx state.ReadTx, e entry) bool {
	for record := range state.RunningGatewayJobs(tx) {
		if runsIn(tx, record.Key(), e) {
			return true
		}
	}
	return runsIn(tx, e.Job, e)
}

func runsIn(tx state.ReadTx, job model.JobKey, e entry) bool {
	for a := range state.AllocsOfJob(tx, job) {
		if !a.Ended() && slices.ContainsFunc(entriesOfGroup(a.Job, a.Group()), func(own entry) bool { return own.key() == e.key() }) {
			return true
		}
	}
	return false
}

func (m *Mesh) remove(ctx context.Context, tx state.ReadTx, e entry) error {
	stored, err := m.Consul.ConfigEntry(ctx, e.Namespace, e.Kind, e.Name)
	if err == nil && stored != nil && isOurs(tx, stored) {
		err = m.Consul.DeleteConfigEntry(ctx, e.Namespace, stored)
	}
	if err != nil {
		return describe("removing", e, err)
	}
	_, err = m.Commit(ctx, state.DeleteGatewayEntry{Key: e.key()})
	return err
}
