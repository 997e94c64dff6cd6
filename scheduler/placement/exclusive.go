package placement

import "github.com/caravan-scheduler/nomad/api/model"

// wholeNode is the resource that a node is short of when an exclusive job and another would share it.
const wholeNode = "whole node"

// sharing says whom a job's members may share a node with.
type sharing uint8

const (
	// sharesWithMost is the usual: with all but an exclusive job.
	sharesWithMost sharing = iota
	// sharesWithAll is for system and sysbatch jobs, which have to be on every node.
	sharesWithAll
	// sharesWithNone is for an exclusive job. Not even two of its own members share a node.
	sharesWithNone
	sharingKinds
)

func sharingOf(job *model.Job) sharing {
	switch {
	case job == nil:
		return sharesWithMost
	case job.Type.PerNode():
		return sharesWithAll
	case job.Exclusive:
		return sharesWithNone
	default:
		return sharesWithMost
	}
}

// tenants counts a node's allocations by how they share it.
type tenants [sharingKinds]int32

// admit returns how many more members may join the tenants, up to limit.
func (t *tenants) admit(newcomer sharing, limit int) int {
	switch {
	case newcomer == sharesWithAll:
		return limit
	case t[sharesWithNone] > 0:
		return 0
	case newcomer == sharesWithMost:
		return limit
	case t[sharesWithMost] > 0:
		return 0
	default:
		return min(limit, 1)
	}
}
