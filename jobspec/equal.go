package jobspec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// Equal reports whether two jobs, or two objects of another kind, ask for the
// same. Fields that the server owns do not count, and an empty list equals none.
func Equal[T any](a, b *T) bool {
	return comparison{ignore: serverOwned | transient}.same(reflect.ValueOf(a), reflect.ValueOf(b))
}

// NeedsRestart reports whether allocations of the group that run the old job must
// be replaced to run the new one. Otherwise they can be updated in place.
func NeedsRestart(old, updated *model.Job, group string) bool {
	before, after := *old, *updated
	before.TaskGroups, after.TaskGroups = []*model.TaskGroup{old.Group(group)}, []*model.TaskGroup{updated.Group(group)}
	return !restartFree.same(reflect.ValueOf(&before), reflect.ValueOf(&after)) ||
		!restartFree.same(reflect.ValueOf(meshMembersOf(old.Group(group))), reflect.ValueOf(meshMembersOf(updated.Group(group))))
}

// ValidateUpdate refuses a change to what is fixed once a job is registered.
// Both jobs have their defaults.
func ValidateUpdate(old, updated *model.Job) error {
	var errs []error
	fixed := func(what string, same bool) {
		if !same {
			errs = append(errs, fmt.Errorf("%s; purge the job first, or use another ID", what))
		}
	}
	fixed(fmt.Sprintf("type cannot change from %q to %q", old.Type, updated.Type), old.Type == updated.Type)
	fixed("periodic cannot be added or removed", (old.Periodic == nil) == (updated.Periodic == nil))
	fixed("a dispatched job cannot be updated", !old.Dispatched)
	fixed("parameterized cannot be added or removed", (old.ParameterizedJob == nil) == (updated.ParameterizedJob == nil))
	if old.Status != model.JobDead && (old.Gang == nil) != (updated.Gang == nil) {
		errs = append(errs, errors.New("gang cannot be added or removed while the job is live; stop it first"))
	}
	return errors.Join(errs...)
}

// comparison says which differences count.
type comparison struct {
	ignore mark
	// anyOrder lets lists of blocks be in another order.
	anyOrder bool
}

var restartFree = comparison{ignore: serverOwned | transient | inPlace | obsolete, anyOrder: true}

func (c comparison) same(a, b reflect.Value) bool {
	if a.Kind() != b.Kind() {
		// Only in free-form values, where each codec has its own types for numbers.
		x, _ := textOf(a)
		y, ok := textOf(b)
		return ok && x == y && a.Kind() != reflect.String && b.Kind() != reflect.String
	}
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		return c.same(a.Elem(), b.Elem())
	case reflect.Struct:
		fields := fieldsOf(a.Type())
		if len(fields) == 0 {
			return reflect.DeepEqual(a.Interface(), b.Interface())
		}
		for i := range fields {
			if f := &fields[i]; f.marks&c.ignore == 0 && !c.same(a.Field(f.index), b.Field(f.index)) {
				return false
			}
		}
		return true
	case reflect.Slice:
		return a.Len() == b.Len() && c.sameElements(a, b)
	case reflect.Map:
		for entries := a.MapRange(); entries.Next(); {
			if other := b.MapIndex(entries.Key()); !other.IsValid() || !c.same(entries.Value(), other) {
				return false
			}
		}
		return a.Len() == b.Len()
	}
	return a.Equal(b)
}

func (c comparison) sameElements(a, b reflect.Value) bool {
	for i := range a.Len() {
		if !c.same(a.Index(i), b.Index(i)) {
			return c.anyOrder && elementOf(a.Type()).Kind() == reflect.Struct &&
				slices.Equal(c.fingerprints(a), c.fingerprints(b))
		}
	}
	return true
}

// digestOf is equal for values that the comparison takes for the same.
func (c comparison) digestOf(value any) digest { return c.outline("", reflect.ValueOf(value)).digest }

func (c comparison) fingerprints(list reflect.Value) []digest {
	var prints []digest
	for _, element := range list.Seq2() {
		prints = append(prints, c.outline("", element).digest)
	}
	slices.SortFunc(prints, digest.compare)
	return prints
}

// textOf returns a string, number or bool as text.
func textOf(v reflect.Value) (string, bool) {
	if !v.IsValid() {
		return "", false
	}
	return hclfile.Text(v.Interface())
}
