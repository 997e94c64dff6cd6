// Package hclprint writes a struct as HCL, by the hcl tags that it is read with. Fields that are zero are left out.
package hclprint

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// Block returns a struct as a block, with the labels that its tags name.
func Block(key string, value any) string {
	var b strings.Builder
	writeBlocks(&b, key, reflect.ValueOf(value))
	return format(b.String())
}

// BlockNamed returns a struct as a block that has this label.
func BlockNamed(key, label string, value any) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s {\n", key, quote(label))
	writeBody(&b, reflect.ValueOf(value))
	b.WriteString("}\n")
	return format(b.String())
}

func format(text string) string {
	return string(hclwrite.Format([]byte(strings.TrimPrefix(text, "\n"))))
}

// writeBody writes the fields of a struct that are set, by their hcl tags: the attributes, and then the blocks.
func writeBody(b *strings.Builder, v reflect.Value) {
	var attributes, blocks strings.Builder
	for field := range v.Type().Fields() {
		key, kind, _ := strings.Cut(field.Tag.Get("hcl"), ",")
		switch value := v.FieldByIndex(field.Index); {
		case key == "" || value.IsZero():
		case kind == "block":
			writeBlocks(&blocks, key, value)
		default:
			fmt.Fprintf(&attributes, "%s = %s\n", key, literal(value))
		}
	}
	b.WriteString(strings.TrimPrefix(attributes.String()+blocks.String(), "\n")) // a blank line comes before each block but a leading one
}

func writeBlocks(b *strings.Builder, key string, v reflect.Value) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Slice:
		for _, element := range v.Seq2() {
			writeBlocks(b, key, element)
		}
	case reflect.Map:
		values := map[string]reflect.Value{}
		for name, value := range v.Seq2() {
			values[name.String()] = value
		}
		names := slices.Sorted(maps.Keys(values))
		// Only the form with "=" can have names that need quotes.
		needQuotes := slices.ContainsFunc(names, func(name string) bool { return !hclsyntax.ValidIdentifier(name) })
		if needQuotes {
			key += " ="
		}
		fmt.Fprintf(b, "\n%s {\n", key)
		for _, name := range names {
			written := name
			if needQuotes {
				written = quote(name)
			}
			fmt.Fprintf(b, "%s = %s\n", written, literal(values[name]))
		}
		b.WriteString("}\n")
	default:
		for field := range v.Type().Fields() {
			if field.Tag.Get("hcl") == ",label" {
				key += " " + quote(v.FieldByIndex(field.Index).String())
			}
		}
		fmt.Fprintf(b, "\n%s {\n", key)
		writeBody(b, v)
		b.WriteString("}\n")
	}
}

func literal(v reflect.Value) string {
	if d, ok := v.Interface().(time.Duration); ok {
		return quote(d.String())
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return literal(v.Elem())
	case reflect.Slice:
		var items []string
		for _, item := range v.Seq2() {
			items = append(items, quoteOrPrint(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case reflect.Map:
		var items []string
		for name, item := range v.Seq2() {
			items = append(items, quote(name.String())+" = "+quoteOrPrint(item))
		}
		slices.Sort(items)
		return "{ " + strings.Join(items, ", ") + " }"
	case reflect.String:
		if text := v.String(); fitsHeredoc(text) {
			return "<<" + heredocEnd + "\n" + templateEscaper.Replace(text) + heredocEnd
		}
	}
	return quoteOrPrint(v)
}

const (
	heredocEnd = "END_OF_TEXT"
	// maxHeredocLines is well within what the parser takes.
	maxHeredocLines = 5000
)

func fitsHeredoc(text string) bool {
	return strings.HasSuffix(text, "\n") && strings.Count(text, "\n") <= maxHeredocLines &&
		!strings.Contains(text, heredocEnd) && !strings.Contains(text, "\r")
}

var templateEscaper = strings.NewReplacer("${", "$${", "%{", "%%{")

func quoteOrPrint(v reflect.Value) string {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() == reflect.String {
		return quote(v.String())
	}
	return fmt.Sprint(v)
}

func quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }
