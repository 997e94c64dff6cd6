package jobspec

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Diff returns the difference between two versions of a job, either of which may
// be nil. An edited block lists its unchanged fields too, so that it can be told
// from its siblings. The order of blocks makes no difference.
func Diff(old, updated *model.Job) *model.JobDiff {
	before, after := model.Value(old), model.Value(updated)
	diff := &model.JobDiff{ID: cmp.Or(after.ID, before.ID)}
	own := diffOwn(old, updated, func(j *model.Job) { j.ID, j.TaskGroups = "", nil })
	diff.Type, diff.Fields, diff.Objects = own.Type, own.Fields, own.Objects
	for _, name := range namesOf(before.TaskGroups, after.TaskGroups, func(g *model.TaskGroup) string { return g.Name }) {
		group := diffGroup(name, before.Group(name), after.Group(name))
		diff.TaskGroups = append(diff.TaskGroups, group)
		diff.Type = including(diff.Type, group.Type)
	}
	return diff
}

func diffGroup(name string, old, updated *model.TaskGroup) *model.TaskGroupDiff {
	before, after := model.Value(old), model.Value(updated)
	own := diffOwn(old, updated, func(g *model.TaskGroup) { g.Name, g.Tasks = "", nil })
	diff := &model.TaskGroupDiff{Type: own.Type, Name: name, Fields: own.Fields, Objects: own.Objects}
	for _, f := range diff.Fields {
		if growth := model.Value(after.Count) - model.Value(before.Count); f.Name == "Count" && growth > 0 {
			f.Annotations = []string{model.ForcesCreate}
		} else if f.Name == "Count" && growth < 0 {
			f.Annotations = []string{model.ForcesDestroy}
		}
	}
	for _, name := range namesOf(before.Tasks, after.Tasks, func(t *model.Task) string { return t.Name }) {
		a, b := before.Task(name), after.Task(name)
		own := diffOwn(a, b, func(t *model.Task) { t.Name = "" })
		task := &model.TaskDiff{Type: own.Type, Name: name, Fields: own.Fields, Objects: own.Objects}
		switch {
		case task.Type == model.DiffNone:
		case old == nil:
			task.Annotations = []string{model.ForcesCreate}
		case updated == nil:
			task.Annotations = []string{model.ForcesDestroy}
		case restartFree.same(reflect.ValueOf(a), reflect.ValueOf(b)):
			task.Annotations = []string{model.ForcesInPlace}
		default:
			task.Annotations = []string{model.ForcesDestructive}
		}
		diff.Tasks = append(diff.Tasks, task)
		diff.Type = including(diff.Type, task.Type)
	}
	return diff
}

// including returns the type of a difference once that of a part is counted.
func including(whole, part model.DiffType) model.DiffType {
	if whole == model.DiffNone && part != model.DiffNone {
		return model.DiffEdited
	}
	return whole
}

func namesOf[T any](a, b []*T, name func(*T) string) []string {
	var names []string
	for _, v := range slices.Concat(a, b) {
		names = append(names, name(v))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// diffOwn returns the changes in a job, group or task, without what trim removes.
func diffOwn[T any](a, b *T, trim func(*T)) *model.ObjectDiff {
	outlineOf := func(v *T) *outline {
		if v == nil {
			return nil
		}
		trimmed := *v
		trim(&trimmed)
		return comparison{ignore: serverOwned | transient | secret}.outline("", reflect.ValueOf(trimmed))
	}
	diff := diffOutlines(outlineOf(a), outlineOf(b))
	diff.Fields = slices.DeleteFunc(diff.Fields, func(f *model.FieldDiff) bool { return f.Type == model.DiffNone })
	return diff
}

type digest [sha256.Size]byte

func (d digest) compare(other digest) int { return bytes.Compare(d[:], other[:]) }

// outline is a block reduced to text: its values by name, and its inner blocks.
type outline struct {
	name   string
	values map[string]string
	blocks []*outline
	// digest is equal for outlines that differ only in the order of their blocks.
	digest digest
}

// blockNames are Nomad's names for the elements of lists of blocks.
var blockNames = map[string]string{
	"Affinities": "Affinity", "ReservedPorts": "Static Port", "DynamicPorts": "Dynamic Port",
	"ScalingPolicies": "Scaling",
}

func (c comparison) outline(name string, v reflect.Value) *outline {
	o := &outline{name: name, values: map[string]string{}}
	if v = reflect.Indirect(v); v.Kind() == reflect.Struct {
		for _, f := range fieldsOf(v.Type()) {
			if f.marks&c.ignore == 0 {
				c.addField(o, f, v.Field(f.index))
			}
		}
	} else if v.Kind() == reflect.Map {
		for key, value := range v.Seq2() {
			o.addValue(key.String(), value)
		}
	}
	slices.SortFunc(o.blocks, func(a, b *outline) int { return cmp.Or(cmp.Compare(a.name, b.name), a.digest.compare(b.digest)) })
	hash := sha256.New()
	fmt.Fprintf(hash, "%q%q", name, o.values)
	for _, block := range o.blocks {
		hash.Write(block.digest[:])
	}
	hash.Sum(o.digest[:0])
	return o
}

func (c comparison) addField(o *outline, f field, v reflect.Value) {
	switch {
	case v.Kind() != reflect.Bool && isEmpty(v):
	case f.nested && (v.Kind() == reflect.Slice || v.Kind() == reflect.Map):
		for _, element := range v.Seq2() {
			o.blocks = append(o.blocks, c.outline(cmp.Or(blockNames[f.name], strings.TrimSuffix(f.name, "s")), element))
		}
	case f.nested || v.Type() == reflect.TypeFor[map[string]any]():
		o.blocks = append(o.blocks, c.outline(f.name, v))
	default:
		o.addValue(f.name, v)
	}
}

// addValue flattens lists and maps, to names such as "args[0]" and "Env[HOME]".
func (o *outline) addValue(name string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		o.addValue(name, v.Elem())
	case reflect.Slice, reflect.Map:
		for key, element := range v.Seq2() {
			o.addValue(fmt.Sprintf("%s[%v]", name, key), element)
		}
	default:
		if text, ok := textOf(v); ok {
			o.values[name] = text
		}
	}
}

func diffType(hadOld, hasNew, same bool) model.DiffType {
	switch {
	case hasNew && !hadOld:
		return model.DiffAdded
	case hadOld && !hasNew:
		return model.DiffDeleted
	case same:
		return model.DiffNone
	}
	return model.DiffEdited
}

func diffOutlines(a, b *outline) *model.ObjectDiff {
	old, updated := model.Value(a), model.Value(b)
	diff := &model.ObjectDiff{
		Name: cmp.Or(old.name, updated.name),
		Type: diffType(a != nil, b != nil, old.digest == updated.digest),
	}
	if diff.Type == model.DiffNone {
		return diff
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.values)), maps.Keys(updated.values))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		before, had := old.values[name]
		after, has := updated.values[name]
		diff.Fields = append(diff.Fields, &model.FieldDiff{Type: diffType(had, has, before == after), Name: name, Old: before, New: after})
	}
	gone, come := without(old.blocks, updated.blocks), without(updated.blocks, old.blocks)
	for _, pair := range pairUp(gone, come) {
		diff.Objects = append(diff.Objects, diffOutlines(pair[0], pair[1]))
	}
	slices.SortStableFunc(diff.Objects, func(a, b *model.ObjectDiff) int { return cmp.Compare(a.Name, b.Name) })
	return diff
}

// without returns the blocks that have no equal among others. Each of those counts once.
func without(blocks, others []*outline) []*outline {
	spare := map[digest]int{}
	for _, o := range others {
		spare[o.digest]++
	}
	return slices.DeleteFunc(slices.Clone(blocks), func(o *outline) bool {
		spare[o.digest]--
		return spare[o.digest] >= 0
	})
}

// Pairing is quadratic. Past this, changed blocks show as deleted and added.
const maxPairings = 10_000

// pairUp matches each block that went with the one of its kind that came and has
// most values in common with it. A block with no match is paired with nil.
func pairUp(gone, come []*outline) (pairs [][2]*outline) {
	type candidate struct{ i, j, shared int }
	var candidates []candidate
	for i := 0; i < len(gone) && len(gone)*len(come) <= maxPairings; i++ {
		for j, b := range come {
			if b.name != gone[i].name {
				continue
			}
			c := candidate{i: i, j: j}
			for name, value := range gone[i].values {
				if b.values[name] == value {
					c.shared++
				}
			}
			candidates = append(candidates, c)
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return b.shared - a.shared })
	for _, c := range candidates {
		if gone[c.i] != nil && come[c.j] != nil {
			pairs = append(pairs, [2]*outline{gone[c.i], come[c.j]})
			gone[c.i], come[c.j] = nil, nil
		}
	}
	for side, blocks := range [][]*outline{gone, come} {
		for _, o := range blocks {
			if o != nil {
				var pair [2]*outline
				pair[side] = o
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}
