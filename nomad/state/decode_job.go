package state

import (
	"github.com/fxamacker/cbor/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/caravan-scheduler/nomad/api/model"
)

// A [Decoder] remembers at most some 8 MB of task groups, as bytes and decoded.
const (
	rememberedGroups        = 256
	maxRememberedGroupBytes = 16 << 10
)

// registration decodes a [RegisterJob], with its groups one by one.
func (d *Decoder) registration(data []byte) (*RegisterJob, error) {
	// The outer fields hide the embedded ones of the same name.
	type jobWithRawGroups struct {
		model.Job
		TaskGroups []cbor.RawMessage
	}
	var stored struct {
		RegisterJob
		Job *jobWithRawGroups
	}
	if err := decoding.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	command := &stored.RegisterJob
	if stored.Job == nil {
		return command, nil
	}
	command.Job = &stored.Job.Job
	if stored.Job.TaskGroups != nil {
		command.Job.TaskGroups = make([]*model.TaskGroup, len(stored.Job.TaskGroups))
	}
	for i, raw := range stored.Job.TaskGroups {
		group, err := d.group(raw)
		if err != nil {
			return nil, err
		}
		command.Job.TaskGroups[i] = group
	}
	return command, nil
}

// group returns the same group for the same bytes, if it has decoded them lately. A rush is
// mostly jobs that a script made from one file. To decode each of their groups, and then to
// find it equal to the last, would be a third of the work of applying them.
func (d *Decoder) group(raw []byte) (*model.TaskGroup, error) {
	if d.groups == nil {
		d.groups = must(simplelru.NewLRU[string, *model.TaskGroup](rememberedGroups, nil))
	}
	key := string(raw)
	if known, found := d.groups.Get(key); found {
		return known, nil
	}
	var group *model.TaskGroup
	if err := decoding.Unmarshal(raw, &group); err != nil {
		return nil, err
	}
	if len(raw) <= maxRememberedGroupBytes {
		d.groups.Add(key, group)
	}
	return group, nil
}
