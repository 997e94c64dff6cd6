package jobspec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
)

// mark is a set of the words of a "model" struct tag.
type mark uint8

const (
	inPlace mark = 1 << iota
	serverOwned
	secret
	transient
	unsupported
	obsolete
)

var marksByWord = map[string]mark{
	"inplace": inPlace, "server": serverOwned, "secret": secret,
	"transient": transient, "unsupported": unsupported, "obsolete": obsolete,
}

// field is what the tags say about one field of a struct.
type field struct {
	index int
	name  string // in JSON
	key   string // in HCL
	label bool
	marks mark
	// nested is set for a field that holds structs, and inside has the marks of their fields, at any depth.
	nested bool
	inside mark
}

var fieldCache sync.Map // by reflect.Type

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for sf := range t.Fields() {
		if !sf.IsExported() {
			continue
		}
		name, _, _ := strings.Cut(sf.Tag.Get("json"), ",")
		key, kind, _ := strings.Cut(sf.Tag.Get("hcl"), ",")
		f := field{index: sf.Index[0], name: cmp.Or(name, sf.Name), key: key, label: kind == "label"}
		f.marks = marksOf(sf)
		f.nested = elementOf(sf.Type).Kind() == reflect.Struct
		f.inside = marksInside(sf.Type, map[reflect.Type]bool{})
		fields = append(fields, f)
	}
	fieldCache.Store(t, fields)
	return fields
}

func marksOf(sf reflect.StructField) (marks mark) {
	for word := range strings.SplitSeq(sf.Tag.Get("model"), ",") {
		marks |= marksByWord[word]
	}
	return marks
}

// marksInside returns the marks of all the fields that a type holds. seen ends a type that holds itself.
func marksInside(t reflect.Type, seen map[reflect.Type]bool) (marks mark) {
	t = elementOf(t)
	if t.Kind() != reflect.Struct || seen[t] {
		return 0
	}
	seen[t] = true
	for sf := range t.Fields() {
		if sf.IsExported() {
			marks |= marksOf(sf) | marksInside(sf.Type, seen)
		}
	}
	return marks
}

// elementOf returns the type under any pointers, slices and maps.
func elementOf(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	return t
}

// walk calls visit for each field that wanted selects, of each struct in v, and then enters the field.
func walk(v reflect.Value, wanted func(*field) bool, visit func(*field, reflect.Value)) {
	switch v.Kind() {
	case reflect.Pointer:
		walk(v.Elem(), wanted, visit)
	case reflect.Slice:
		for i := range v.Len() {
			walk(v.Index(i), wanted, visit)
		}
	case reflect.Map:
		for entries := v.MapRange(); entries.Next(); {
			walk(entries.Value(), wanted, visit)
		}
	case reflect.Struct:
		fields := fieldsOf(v.Type())
		for i := range fields {
			f := &fields[i]
			if !wanted(f) {
				continue
			}
			value := v.Field(f.index)
			visit(f, value)
			if f.nested {
				walk(value, wanted, visit)
			}
		}
	}
}

// ClearServerFields prepares what a user sent for storing. It zeroes, in place
// and at any depth, the fields that the server owns or never stores. v is a pointer.
func ClearServerFields(v any) {
	const cleared = serverOwned | transient
	leadsToOne := func(f *field) bool { return (f.marks|f.inside)&cleared != 0 }
	walk(reflect.ValueOf(v), leadsToOne, func(f *field, value reflect.Value) {
		if f.marks&cleared != 0 {
			value.SetZero()
		}
	})
}

// Redact returns v without its secret fields. It never changes v, and copies only
// the parts that hold a secret.
func Redact[T any](v T) T {
	if clean, changed := redacted(reflect.ValueOf(v)); changed {
		return clean.Interface().(T)
	}
	return v
}

func redacted(v reflect.Value) (clean reflect.Value, changed bool) {
	switch v.Kind() {
	case reflect.Pointer:
		if inner, ok := redacted(v.Elem()); ok {
			return inner.Addr(), true
		}
	case reflect.Slice:
		for i := range v.Len() {
			if inner, ok := redacted(v.Index(i)); ok {
				if !changed {
					clean, changed = reflect.AppendSlice(reflect.Zero(v.Type()), v), true
				}
				clean.Index(i).Set(inner)
			}
		}
	case reflect.Map:
		clean = reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			if inner, ok := redacted(value); ok {
				value, changed = inner, true
			}
			clean.SetMapIndex(key, value)
		}
	case reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			value := v.Field(f.index)
			inner, ok := reflect.Zero(value.Type()), f.marks&secret != 0 && !value.IsZero()
			if !ok && f.inside&secret != 0 && !value.IsZero() {
				inner, ok = redacted(value)
			}
			if ok && !changed {
				clean, changed = reflect.New(v.Type()).Elem(), true
				clean.Set(v)
			}
			if ok {
				clean.Field(f.index).Set(inner)
			}
		}
	}
	return clean, changed
}

// Unsupported names the fields of a job that ask for something Caravan does not
// do, such as `group "api" > service > kind`. Submission refuses such a job.
func Unsupported(job *model.Job) []string {
	names := marked(job, unsupported)
	for _, g := range job.TaskGroups {
		if g != nil {
			names = append(names, unsupportedArtifacts(g)...)
		}
	}
	return names
}

// marked returns the paths of the fields of a job that have the mark and are set.
func marked(job *model.Job, m mark) []string {
	paths := markedIn(reflect.ValueOf(job), m)
	slices.Sort(paths)
	return slices.Compact(paths)
}

// markedIn builds paths on the way back up, so a job without any allocates nothing.
// Each starts with the label of the struct that v holds, or with a separator.
func markedIn(v reflect.Value, m mark) (paths []string) {
	switch v.Kind() {
	case reflect.Pointer:
		return markedIn(v.Elem(), m)
	case reflect.Slice:
		for i := range v.Len() {
			paths = append(paths, markedIn(v.Index(i), m)...)
		}
	case reflect.Map:
		for entries := v.MapRange(); entries.Next(); {
			paths = append(paths, markedIn(entries.Value(), m)...)
		}
	case reflect.Struct:
		fields := fieldsOf(v.Type())
		for i := range fields {
			if f := &fields[i]; f.marks&m != 0 && !isEmpty(v.Field(f.index)) {
				paths = append(paths, cmp.Or(f.key, f.name))
			} else if f.inside&m != 0 {
				for _, path := range markedIn(v.Field(f.index), m) {
					paths = append(paths, f.key+path)
				}
			}
		}
		for i := range paths {
			if fields[0].label {
				paths[i] = fmt.Sprintf(" %q > %s", v.Field(fields[0].index), paths[i])
			} else if v.Type() != reflect.TypeFor[model.Job]() {
				paths[i] = " > " + paths[i]
			}
		}
	}
	return paths
}

func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}
