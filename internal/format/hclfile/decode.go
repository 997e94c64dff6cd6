package hclfile

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// After this many errors a reader has enough to go on.
const maxErrors = 20

// Decoder fills structs from a [Body]. The zero value is ready to use, and once
// it is set up it may be used concurrently.
type Decoder struct {
	// Lenient follows HCL 1: a repeated attribute replaces the earlier one, a
	// repeated list extends it, and one value stands for a list of one.
	Lenient bool
	// BoolsAsDigits stores a bool in a string as "1" or "0".
	BoolsAsDigits bool
	// MergeBlocks lets a block that is expected once be written in several parts.
	MergeBlocks bool
	// Written, if set, is given the address of each field that the body mentions.
	Written func(field any)

	extensions map[reflect.Type]extension
}

// Decode fills the struct that into points to. Fields that body does not mention
// keep their values. It reports every mistake, up to a limit.
func (d *Decoder) Decode(body Body, into any) error {
	run := decoding{Decoder: d}
	run.fillStruct(Item{Value: body}, reflect.ValueOf(into).Elem())
	return errors.Join(run.errs...)
}

type decoding struct {
	*Decoder
	errs []error
}

func (d *decoding) fail(at Item, format string, args ...any) {
	if len(d.errs) < maxErrors {
		d.errs = append(d.errs, at.Pos.Errorf(format, args...))
	}
}

func (d *decoding) schemaOf(t reflect.Type) *schema { return schemaOf(t, d.extensions[t].extra) }

// fillStruct decodes one block, whose Value is a Body.
func (d *decoding) fillStruct(block Item, v reflect.Value) {
	s, failures := d.schemaOf(v.Type()), len(d.errs)
	ext, extended := d.extensions[v.Type()]
	var extra reflect.Value
	if extended {
		extra = reflect.New(ext.extra)
	}
	target := func(f *field) reflect.Value {
		if f.extra {
			return extra.Elem().FieldByIndex(f.index)
		}
		return v.FieldByIndex(f.index)
	}

	if len(block.Labels) > len(s.labels) {
		d.fail(block, "%s has one label too many: %q", block.Key, block.Labels[len(s.labels)])
		return
	}
	for i, f := range s.labels {
		if i < len(block.Labels) {
			target(f).SetString(block.Labels[i])
		} else if !f.optional {
			d.fail(block, "%s needs a name, as in: %s \"name\" { ... }", block.Key, block.Key)
			return
		}
	}

	var rest Body
	var seen []*field
	for _, item := range block.Value.(Body) {
		item.Pos = cmp.Or(item.Pos, block.Pos)
		f := s.byName[item.Key]
		switch {
		case f == nil && s.remain != nil:
			rest = append(rest, item)
		case f == nil && len(d.errs) < maxErrors:
			d.fail(item, "unknown key %q%s%s", item.Key, within(block), Suggest(item.Key, s.names))
		case f != nil && item.Value != nil:
			repeated := slices.Contains(seen, f)
			if !repeated {
				seen = append(seen, f)
			}
			d.fill(item, target(f), repeated)
			if d.Written != nil {
				d.Written(target(f).Addr().Interface())
			}
		}
	}
	for _, name := range s.names {
		if f := s.byName[name]; !f.optional && !slices.Contains(seen, f) {
			d.fail(block, "%q is required%s", name, within(block))
		}
	}
	if rest != nil {
		d.fill(Item{Key: block.Key, Value: rest, Pos: block.Pos}, target(s.remain), false)
	}
	if extended && len(d.errs) == failures {
		if err := ext.finish(v.Addr().Interface(), extra.Interface()); err != nil {
			d.fail(block, "%s: %w", block.title(), err)
		}
	}
}

func (i Item) title() string {
	if len(i.Labels) == 0 {
		return i.Key
	}
	return fmt.Sprintf("%s %q", i.Key, i.Labels[0])
}

func within(block Item) string {
	if block.Key == "" {
		return ""
	}
	return " in " + block.title()
}

// fill decodes an item into v. With repeated set, an earlier item had the same key.
func (d *decoding) fill(item Item, v reflect.Value, repeated bool) {
	t := v.Type()
	switch {
	case t == reflect.TypeFor[Body]():
		for _, block := range d.blocks(item, 0) {
			v.Set(reflect.AppendSlice(v, reflect.ValueOf(block.Value)))
		}
	case isBlock(t):
		for _, block := range d.blocks(item, d.labelsOf(t)) {
			if repeated && !d.MergeBlocks {
				d.fail(block, "only one %s block is allowed here", item.Key)
				return
			}
			d.fillStruct(block, allocate(v))
			repeated = true
		}
	case t.Kind() == reflect.Slice && isBlock(t.Elem()):
		if !repeated && !d.MergeBlocks { // another part of a merged block may have begun the list
			v.SetZero()
		}
		for _, block := range d.blocks(item, d.labelsOf(t.Elem())) {
			v.Set(reflect.Append(v, reflect.Zero(t.Elem())))
			d.fillStruct(block, allocate(v.Index(v.Len()-1)))
		}
	case t == reflect.TypeFor[map[string]any]() && repeated && !d.MergeBlocks:
		d.fail(item, "only one %s block is allowed here", item.Key)
	case t.Kind() == reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(t))
		}
		d.fillMap(item, v)
	case repeated && !d.Lenient:
		d.fail(item, "%s is set twice", item.Key)
	case item.Block:
		d.fail(item, "%s is not a block; write: %s = ...", item.Key, item.Key)
	default:
		converted := reflect.New(t).Elem()
		if err := d.convert(item.Value, converted); err != nil {
			d.fail(item, "%s: %w", item.Key, err)
		} else if repeated && t.Kind() == reflect.Slice {
			v.Set(reflect.AppendSlice(v, converted))
		} else {
			v.Set(converted)
		}
	}
}

func (d *decoding) fillMap(item Item, v reflect.Value) {
	t := v.Type()
	set := func(key string, fill func(element reflect.Value)) {
		element := reflect.New(t.Elem()).Elem()
		fill(element)
		v.SetMapIndex(reflect.ValueOf(key).Convert(t.Key()), element)
	}
	if isBlock(t.Elem()) {
		for _, block := range d.blocks(item, max(1, d.labelsOf(t.Elem()))) {
			if len(block.Labels) == 0 {
				d.fail(block, "%s needs a name, as in: %s \"name\" { ... }", item.Key, item.Key)
				return
			}
			name := block.Labels[0]
			if v.MapIndex(reflect.ValueOf(name).Convert(t.Key())).IsValid() {
				d.fail(block, "%s is declared twice", block.title())
			}
			if len(d.schemaOf(indirect(t.Elem())).labels) == 0 {
				block.Labels = block.Labels[1:]
			}
			set(name, func(element reflect.Value) { d.fillStruct(block, allocate(element)) })
		}
		return
	}
	for _, block := range d.blocks(item, 0) {
		if len(block.Labels) > 0 {
			d.fail(block, "%s takes no label, but has %q", item.Key, block.Labels[0])
		}
		if t.Elem().Kind() == reflect.Interface {
			for key, value := range block.Value.(Body).Map() {
				v.SetMapIndex(reflect.ValueOf(key), reflect.ValueOf(&value).Elem())
			}
			continue
		}
		for _, entry := range block.Value.(Body) {
			entry.Pos = cmp.Or(entry.Pos, block.Pos)
			if entry.Value != nil {
				set(entry.Key, func(element reflect.Value) { d.fill(entry, element, false) })
			}
		}
	}
}

// blocks returns the blocks that an item stands for. Where they are written as
// objects, as in JSON, the outer keys are their labels.
func (d *decoding) blocks(item Item, labels int) []Item {
	if item.Block {
		return []Item{item}
	}
	all, ok := bodies(item.Value)
	if !ok {
		d.fail(item, "%s must be a block, not %s", item.Key, describe(item.Value))
	}
	var blocks []Item
	for _, body := range all {
		if len(item.Labels) >= labels {
			blocks = append(blocks, Item{Key: item.Key, Labels: item.Labels, Value: body, Pos: item.Pos})
			continue
		}
		for _, inner := range body {
			inner.Labels = slices.Concat(item.Labels, []string{inner.Key}, inner.Labels)
			inner.Key, inner.Pos = item.Key, cmp.Or(inner.Pos, item.Pos)
			blocks = append(blocks, d.blocks(inner, labels)...)
		}
	}
	return blocks
}

// labelsOf returns how many labels the block of a struct must have.
func (d *decoding) labelsOf(t reflect.Type) (n int) {
	for _, f := range d.schemaOf(indirect(t)).labels {
		if !f.optional {
			n++
		}
	}
	return n
}

func isBlock(t reflect.Type) bool {
	t = indirect(t)
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(textUnmarshaler)
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// allocate returns what v points to, making it if need be, or else v itself.
func allocate(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return reflect.Indirect(v)
}
