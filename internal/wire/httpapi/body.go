package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"

	"github.com/caravan-scheduler/nomad/internal/format/strictjson"
)

// The limits of a request's body. A few bytes of JSON can stand for a large
// struct, so its objects and lists, and their items, are counted as well.
const (
	DefaultMaxBody = 8 << 20
	MaxJSONDepth   = 64
	MaxJSONValues  = 200_000
	MaxJSONItems   = 1_000_000
)

// Decode reads the body as JSON. An empty body leaves v as it is. A field that v lacks
// is refused, unless it asks for nothing or repeats the URL.
func (r *Request) Decode(v any) error {
	// A length that is only claimed earns no more memory than a typical body.
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 64<<10)+bytes.MinRead))
	if _, err := buffer.ReadFrom(r.Body); err != nil {
		if _, over := errors.AsType[*http.MaxBytesError](err); over {
			return err
		}
		return BadRequest("reading the request: %w", err)
	}
	r.body = buffer.Bytes()
	text := bytes.TrimSpace(bytes.TrimPrefix(r.body, []byte("\uFEFF")))
	if len(text) == 0 {
		return nil
	}
	if err := checkShape(text); err != nil {
		return err
	}
	if err := r.unmarshal(text, v); err != nil {
		if _, refused := errors.AsType[*Error](err); refused {
			return err
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return BadRequest("invalid JSON on line %d: %w", bytes.Count(text[:syntax.Offset], []byte("\n"))+1, err)
		}
		return BadRequest("invalid JSON: %w", err)
	}
	if field := findNull(reflect.ValueOf(v)); field != "" {
		return BadRequest("invalid JSON: %s holds a null", field)
	}
	return nil
}

func (r *Request) unmarshal(text []byte, v any) error {
	if r.route.lenient {
		return json.Unmarshal(text, v)
	}
	return strictjson.UnmarshalWith(text, v, r.repeatsURL)
}

// checkShape applies the limits of depth and count before anything is built.
func checkShape(text []byte) error {
	depth, values, items := 0, 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			if depth > MaxJSONDepth {
				return BadRequest("the request is nested more than %d deep", MaxJSONDepth)
			}
			values++
			if values > MaxJSONValues {
				return BadRequest("the request has more than %d objects and lists", MaxJSONValues)
			}
		case ',':
			items++
			if items >= MaxJSONItems {
				return BadRequest("the request has more than %d fields and items", MaxJSONItems)
			}
		case '}', ']':
			depth--
		}
	}
	return nil
}

// findNull names a field that lists a null where an object belongs. Refusing
// those here spares all that reads a list from checking its items.
func findNull(v reflect.Value) (field string) {
	item := func(item reflect.Value) string {
		if item.Kind() == reflect.Pointer && item.IsNil() {
			return "a list"
		}
		return findNull(item)
	}
	switch v.Kind() {
	case reflect.Pointer:
		return findNull(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if field = findNull(v.Field(i)); field == "a list" {
				return v.Type().Field(i).Name
			} else if field != "" {
				break
			}
		}
	case reflect.Slice:
		for i := 0; field == "" && holdsObjects(v) && i < v.Len(); i++ {
			field = item(v.Index(i))
		}
	case reflect.Map:
		for items := v.MapRange(); field == "" && holdsObjects(v) && items.Next(); {
			field = item(items.Value())
		}
	}
	return field
}

func holdsObjects(list reflect.Value) bool {
	item := list.Type().Elem()
	if item.Kind() == reflect.Pointer {
		item = item.Elem()
	}
	return item.Kind() == reflect.Struct
}
