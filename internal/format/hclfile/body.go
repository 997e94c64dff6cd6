// Package hclfile reads HCL 2, HCL 1 and JSON into structs, guided by their "hcl" tags.
//
// Each syntax is parsed into the same [Body] of plain values, and one [Decoder]
// fills structs from that, so no syntax accepts a field that another refuses.
// Size and nesting are checked before a recursive parser sees the text.
//
// A tag is `hcl:"name,kind"`. The kinds are:
//
//	optional  an attribute (without it, the attribute is required)
//	block     a struct, a slice of structs, a map of structs by label, or a map of values
//	label     the next label of the block; "label,optional" if it may be left out
//	remain    a Body or map[string]any that takes the keys no other field wants
//
// The fields of an embedded struct count as those of the struct around it. A block
// may also be written as an attribute that holds an object, as JSON must.
package hclfile

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/agext/levenshtein"
)

// Body is the contents of a file, a block or an object, in the order written.
type Body []Item

// Item is one attribute or block.
type Item struct {
	Key    string
	Labels []string
	// Value is nil, a string, bool, int64, float64, []any or Body.
	Value any
	// Block is set if the item was written as a block. Its Value is then a Body.
	Block bool
	Pos   Pos
}

// Pos is a place in a file. It is zero for values that did not come from one.
type Pos struct {
	File string
	Line int
}

// Errorf returns an error that starts with the place.
func (p Pos) Errorf(format string, args ...any) error {
	if p.Line == 0 {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, fmt.Errorf(format, args...))
}

// BodyOf returns the entries of a map, such as a task's config, in order of key.
func BodyOf(m map[string]any) Body {
	body := make(Body, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		body = append(body, Item{Key: key, Value: m[key]})
	}
	return body
}

// Map returns the body as plain maps and lists, in the shape that Nomad gives a
// task's config: a block or object is a list of maps, and a label one more level.
func (b Body) Map() map[string]any {
	m := make(map[string]any, len(b))
	for _, item := range b {
		value := plain(item.Value)
		if _, isObject := item.Value.(Body); !isObject {
			m[item.Key] = value
			continue
		}
		for _, label := range slices.Backward(item.Labels) {
			value = map[string]any{label: []any{value}}
		}
		earlier, _ := m[item.Key].([]any)
		m[item.Key] = append(earlier, value)
	}
	return m
}

func plain(value any) any {
	switch value := value.(type) {
	case Body:
		return value.Map()
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = plain(element)
		}
		return list
	}
	return value
}

// bodies returns the objects in a value that is an object or a list of them.
func bodies(value any) ([]Body, bool) {
	switch value := value.(type) {
	case Body:
		return []Body{value}, true
	case map[string]any:
		return []Body{BodyOf(value)}, true
	}
	list, ok := elements(value)
	var all []Body
	for _, element := range list {
		some, ok := bodies(element)
		if !ok {
			return nil, false
		}
		all = append(all, some...)
	}
	return all, ok
}

// Suggest returns a question that names the closest of known, or "" if none is close.
func Suggest(word string, known []string) string {
	best, limit := "", min(3, len(word)/2)+1
	for _, candidate := range known {
		if len(word) > len(candidate)+limit {
			continue
		}
		if distance := levenshtein.Distance(word, candidate, nil); distance < limit {
			best, limit = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + strconv.Quote(best) + "?"
}
