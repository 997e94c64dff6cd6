package jobspec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/hclfile"
)

// JSON spells out every field, so it may be larger than HCL.
const maxJSONSize = 16 << 20

func parseJSON(src Source) (*model.Job, error) {
	text, err := hclfile.Clean(src.name(), src.Text, maxJSONSize)
	if err != nil {
		return nil, err
	}
	// What else is in a wrapper belongs to a request, not to the job.
	var wrapper struct{ Job *model.Job }
	var raw struct{ Job json.RawMessage }
	if err = cmp.Or(json.Unmarshal(text, &raw), json.Unmarshal(text, &wrapper)); err == nil && wrapper.Job == nil {
		raw.Job, err = text, json.Unmarshal(text, &wrapper.Job)
	}
	if err == nil && wrapper.Job == nil {
		err = errors.New("no job here")
	} else if err == nil {
		err = UnmarshalJSON(raw.Job, new(model.Job))
	}
	if err != nil {
		return nil, hclfile.JSONError(src.name(), text, err)
	}
	dropNulls(wrapper.Job)
	return wrapper.Job, nil
}

// UnmarshalJSON is [json.Unmarshal] that does not drop what it does not know. An
// unknown field is an error, unless it is empty: newer clients of Nomad send every
// field that they have.
func UnmarshalJSON(data []byte, into any) error {
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if strict.Decode(into) == nil && len(bytes.TrimSpace(data[strict.InputOffset():])) == 0 {
		return nil
	}
	var document any
	if err := json.Unmarshal(data, into); err != nil {
		return err
	} else if err := json.Unmarshal(data, &document); err != nil {
		return err
	}
	return findUnknown(document, reflect.TypeOf(into), "")
}

func findUnknown(value any, t reflect.Type, path string) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && t.Kind() == reflect.Slice; i++ {
			if err := findUnknown(value[i], t.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			inner, known := memberType(t, key)
			place := strings.TrimPrefix(path+"."+key, ".")
			if !known && !saysNothing(key, value[key]) {
				var names []string
				for _, f := range fieldsOf(t) {
					names = append(names, f.name)
				}
				return fmt.Errorf("unknown field %.200s%s", place, hclfile.Suggest(key, names))
			} else if known && elementOf(inner).Kind() == reflect.Struct {
				if err := findUnknown(value[key], inner, place); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// memberType returns the type that a key of a JSON object is decoded into.
func memberType(t reflect.Type, key string) (reflect.Type, bool) {
	if t.Kind() == reflect.Map {
		return t.Elem(), true
	} else if t.Kind() != reflect.Struct {
		return t, true
	}
	for _, f := range fieldsOf(t) {
		if sf := t.Field(f.index); sf.Anonymous {
			if inner, ok := memberType(elementOf(sf.Type), key); ok {
				return inner, true
			}
		} else if strings.EqualFold(f.name, key) {
			return sf.Type, true
		}
	}
	return nil, false
}

// saysNothing reports whether a field can be dropped without changing what is asked.
func saysNothing(key string, value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if !saysNothing(key, inner) {
				return false
			}
		}
		return true
	case nil:
		return true
	}
	// Nomad's servers write the first, and its newer clients fill in the second.
	return isEmpty(reflect.ValueOf(value)) || key == "NomadTokenID" || (key == "Cluster" && value == "default")
}
