package hclfile

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
)

var textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()

// convert stores an attribute's value in v. As in HCL, a number or a bool may be
// written as a string, and the other way round.
func (d *decoding) convert(value any, v reflect.Value) error {
	v = allocate(v)
	text, isScalar := Text(value)
	if target, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok && isScalar {
		return target.UnmarshalText([]byte(text))
	}
	var want string
	switch {
	case v.Kind() == reflect.Interface:
		if value != nil {
			v.Set(reflect.ValueOf(plain(value)))
		}
		return nil
	case v.Kind() == reflect.Slice:
		return d.convertList(value, v)
	case v.Kind() == reflect.String:
		if b, isBool := value.(bool); isBool && d.BoolsAsDigits {
			text = map[bool]string{true: "1", false: "0"}[b]
		}
		want = "a string"
		if isScalar {
			v.SetString(text)
			return nil
		}
	case v.Kind() == reflect.Bool:
		want = "true or false"
		if b, err := strconv.ParseBool(text); err == nil {
			v.SetBool(b)
			return nil
		}
	case v.Type() == reflect.TypeFor[time.Duration]():
		want = `a duration such as "30s" or "1h30m"`
		if _, isString := value.(string); !isString {
			text += "ns" // as in the API
		}
		if duration, err := time.ParseDuration(text); err == nil {
			v.SetInt(int64(duration))
			return nil
		}
	case v.CanInt():
		want = "a whole number of at most " + strconv.Itoa(v.Type().Bits()) + " bits"
		if n, err := strconv.ParseInt(text, 10, v.Type().Bits()); err == nil {
			v.SetInt(n)
			return nil
		}
	case v.CanUint():
		want = "a whole number from 0 up, of at most " + strconv.Itoa(v.Type().Bits()) + " bits"
		if n, err := strconv.ParseUint(text, 10, v.Type().Bits()); err == nil {
			v.SetUint(n)
			return nil
		}
	case v.CanFloat():
		want = "a number"
		if f, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
			v.SetFloat(f)
			return nil
		}
	default:
		want = "a single value"
	}
	return fmt.Errorf("want %s, not %s", want, describe(value))
}

func (d *decoding) convertList(value any, v reflect.Value) error {
	list, ok := elements(value)
	if !ok && !d.Lenient {
		return fmt.Errorf("want a list in [brackets], not %s", describe(value))
	} else if !ok {
		list = []any{value}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(list), len(list)))
	for i, element := range list {
		if err := d.convert(element, v.Index(i)); err != nil {
			return fmt.Errorf("element %d: %w", i+1, err)
		}
	}
	return nil
}

// elements returns the elements of a list of any type.
func elements(value any) ([]any, bool) {
	switch value := value.(type) {
	case []any:
		return value, true
	case Body:
		return nil, false
	}
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Slice {
		return nil, false
	}
	list := make([]any, v.Len())
	for i := range list {
		list[i] = v.Index(i).Interface()
	}
	return list, true
}

// Text returns a string, number or bool as text that does not depend on the Go
// type that a parser or codec chose for it.
func Text(value any) (string, bool) {
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool()), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'f', -1, 64), true
	}
	return "", false
}

func describe(value any) string {
	if s, ok := value.(string); ok {
		return fmt.Sprintf("%.60q", s)
	} else if text, ok := Text(value); ok {
		return fmt.Sprintf("%.60s", text)
	} else if _, ok := elements(value); ok {
		return "a list"
	} else if value == nil {
		return "null"
	}
	return "an object"
}
