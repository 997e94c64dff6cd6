// Package strictjson decodes JSON without dropping what it does not know.
//
// Nomad's clients send every field that they have, set or not, so an unknown field
// passes if it asks for nothing: if it is null or empty. False and zero do ask for
// something, as in "Replace": false, unless the field is known to have that default.
package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// Unmarshal is [json.Unmarshal], except that an unknown field that asks for something is an error.
func Unmarshal(data []byte, into any) error { return UnmarshalWith(data, into, nil) }

// Vouch may accept a top-level field that the target lacks, or refuse it in its own words.
type Vouch func(name string, value any) (accepted bool, err error)

// UnmarshalWith is [Unmarshal] for a document whose top-level fields vouch gets to see first.
func UnmarshalWith(data []byte, into any, vouch Vouch) error {
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if strict.Decode(into) == nil && len(bytes.TrimSpace(data[strict.InputOffset():])) == 0 {
		return nil
	}
	if err := json.Unmarshal(data, into); err != nil {
		return err
	}
	var document any
	if err := json.Unmarshal(data, &document); err != nil {
		return err
	}
	return findUnknown(document, reflect.TypeOf(into), "", vouch)
}

func findUnknown(value any, t reflect.Type, path string, vouch Vouch) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	list, _ := value.([]any)
	object, _ := value.(map[string]any)
	switch t.Kind() {
	case reflect.Slice:
		for i, item := range list {
			if err := findUnknown(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i), nil); err != nil {
				return err
			}
		}
	case reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if err := findUnknown(object[key], t.Elem(), path+"."+key, nil); err != nil {
				return err
			}
		}
	case reflect.Struct:
		return findUnknownField(object, t, path, vouch)
	}
	return nil
}

func findUnknownField(object map[string]any, t reflect.Type, path string, vouch Vouch) error {
	fields := fieldsOf(t)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		value, place := object[key], strings.TrimPrefix(path+"."+key, ".")
		if i := slices.IndexFunc(fields.names, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 {
			if err := findUnknown(value, fields.types[i], place, nil); err != nil {
				return err
			}
			continue
		}
		if asksNothing(key, value) {
			continue
		}
		if vouch != nil {
			accepted, err := vouch(key, value)
			if err != nil {
				return err
			}
			if accepted {
				continue
			}
		}
		if _, known := nomadDefaults[key]; known {
			return fmt.Errorf("%.200s is a field of Nomad's that Caravan does not support here", place)
		}
		return fmt.Errorf("unknown field %.200s%s", place, hclfile.Suggest(key, fields.names))
	}
	return nil
}
