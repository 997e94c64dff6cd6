package state

import (
	"reflect"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/caravan-scheduler/nomad/api/model"
)

// share makes an equal value use the other's memory.
func share[T any](value *T, other T) {
	if reflect.DeepEqual(*value, other) {
		*value = other
	}
}

// likeGroups remembers one recent task group of each outline. A backlog is mostly
// jobs that a script made from one file, and their groups are most of their size.
// What is shared is equal, so it does not matter that replicas remember different ones.
type likeGroups struct {
	recent *simplelru.LRU[outline, *model.TaskGroup]
}

func newLikeGroups() likeGroups {
	return likeGroups{must(simplelru.NewLRU[outline, *model.TaskGroup](maxOutlines, nil))}
}

type outline struct {
	name, task           string
	count, cpu, memoryMB int
}

// maxOutlines is more than the kinds of job in most backlogs. Past it, jobs only take more memory.
const maxOutlines = 4096

// share makes a spec that is not stored yet use the memory of equal groups.
func (like likeGroups) share(spec *model.Job) {
	spec.TaskGroups = slices.Clone(spec.TaskGroups)
	for i, g := range spec.TaskGroups {
		if len(g.Tasks) == 0 {
			continue
		}
		first := g.Tasks[0]
		asks := model.Value(first.Resources)
		key := outline{g.Name, first.Name, model.Value(g.Count), model.Value(asks.CPU), model.Value(asks.MemoryMB)}
		if known, _ := like.recent.Get(key); reflect.DeepEqual(g, known) {
			spec.TaskGroups[i] = known
			continue
		}
		like.recent.Add(key, g)
	}
}

// likeWorkloads does for workloads what [likeGroups] does for jobs. Unshared, what one asks
// for and the words for why it waits are a tenth of all that a waiting job takes.
type likeWorkloads struct {
	recent *simplelru.LRU[workloadOutline, *model.Workload]
}

func newLikeWorkloads() likeWorkloads {
	return likeWorkloads{must(simplelru.NewLRU[workloadOutline, *model.Workload](maxOutlines, nil))}
}

type workloadOutline struct {
	queue, group  string
	count         int
	cpu, memoryMB int64
}

// share makes a waiting workload that is not stored yet use the memory of a like one.
func (like likeWorkloads) share(w *model.Workload) {
	if w.Admission != nil || len(w.Groups) == 0 {
		return
	}
	first := w.Groups[0]
	key := workloadOutline{w.LocalQueue, first.Name, first.Count, first.Requests[model.ResourceCPU], first.Requests[model.ResourceMemory]}
	if known, found := like.recent.Peek(key); found {
		share(&w.Groups, known.Groups)
		share(&w.Waiting, known.Waiting)
		share(&w.Namespace, known.Namespace)
		share(&w.LocalQueue, known.LocalQueue)
		share(&w.Phase, known.Phase)
		share(&w.Reason, known.Reason)
	}
	like.recent.Add(key, w)
}
