package hclfile

import (
	"reflect"
	"strings"
	"sync"
)

// field is what a tag says about one field of a struct.
type field struct {
	name     string
	index    []int
	optional bool
	// extra is set for the fields of an extension.
	extra bool
}

// schema is what the tags of a struct allow.
type schema struct {
	byName map[string]*field
	names  []string
	labels []*field
	remain *field
}

var schemas sync.Map // by [2]reflect.Type: a struct and its extension, if any

func schemaOf(t, extra reflect.Type) *schema {
	key := [2]reflect.Type{t, extra}
	if cached, ok := schemas.Load(key); ok {
		return cached.(*schema)
	}
	s := &schema{byName: map[string]*field{}}
	s.add(t, false)
	if extra != nil {
		s.add(extra, true)
	}
	schemas.Store(key, s)
	return s
}

func (s *schema) add(t reflect.Type, extra bool) {
	for _, sf := range reflect.VisibleFields(t) {
		tag := sf.Tag.Get("hcl")
		if tag == "" || tag == "-" {
			continue
		}
		name, kind, _ := strings.Cut(tag, ",")
		f := &field{name: name, index: sf.Index, extra: extra, optional: kind != "" && kind != "label"}
		switch kind {
		case "label", "label,optional":
			s.labels = append(s.labels, f)
		case "remain":
			s.remain = f
		default:
			s.byName[name] = f
			s.names = append(s.names, name)
		}
	}
}

// extension lets the block of one struct hold keys that have no field there.
type extension struct {
	extra  reflect.Type
	finish func(target, extra any) error
}

// Extend makes d read the fields of Extra in every block that it decodes into a T,
// and then call finish, which may change the T or refuse it.
func Extend[T, Extra any](d *Decoder, finish func(*T, *Extra) error) {
	if d.extensions == nil {
		d.extensions = map[reflect.Type]extension{}
	}
	d.extensions[reflect.TypeFor[T]()] = extension{
		extra:  reflect.TypeFor[Extra](),
		finish: func(target, extra any) error { return finish(target.(*T), extra.(*Extra)) },
	}
}
