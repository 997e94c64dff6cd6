package strictjson

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
)

// fields lists what a JSON object may hold to be decoded into one struct.
type fields struct {
	names []string
	types []reflect.Type
}

var fieldCache sync.Map // by reflect.Type

func fieldsOf(t reflect.Type) fields {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(fields)
	}
	var found fields
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.IsExported() && !f.Anonymous && name != "-" {
			found.names = append(found.names, cmp.Or(name, f.Name))
			found.types = append(found.types, f.Type)
		}
	}
	fieldCache.Store(t, found)
	return found
}
