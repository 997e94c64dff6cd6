package hclfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

// Limits on one file. The parsers recurse, and need a hundred bytes for each token.
const (
	MaxSize  = 2 << 20
	MaxDepth = 64
)

var errTooDeep = fmt.Errorf("nested more than %d levels deep", MaxDepth)

// Decode reads a file of settings into the struct that into points to, as Nomad
// reads agent, policy and namespace files: as JSON if it starts with a brace, and
// otherwise as HCL 1. Fields that the file does not mention keep their values.
func Decode(name string, text []byte, into any) error {
	parse := ParseHCL1
	if IsJSON(text) {
		parse = ParseJSON
	}
	body, err := parse(name, text)
	if err != nil {
		return err
	}
	return (&Decoder{Lenient: true, MergeBlocks: true}).Decode(body, into)
}

const byteOrderMark = "\uFEFF"

// IsJSON reports whether text starts with a brace, as no HCL file does.
func IsJSON(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(text, byteOrderMark+" \t\r\n"), []byte("{"))
}

// Clean returns UTF-8 text of at most limit bytes without a byte order mark and
// with Unix line ends, so that a script in a heredoc runs wherever it was typed.
func Clean(name string, text []byte, limit int) ([]byte, error) {
	if len(text) > limit {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", name, limit>>20)
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s: not UTF-8 text; save it as UTF-8", name)
	}
	if bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') >= 0 {
		return nil, fmt.Errorf("%s: its lines end in CR alone; save it with LF or CRLF", name)
	}
	return bytes.ReplaceAll(bytes.TrimPrefix(text, []byte(byteOrderMark)), []byte("\r\n"), []byte("\n")), nil
}

// JSONError adds the line to an error that encoding/json returned for text.
func JSONError(name string, text []byte, err error) error {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset, err = mismatch.Offset, fmt.Errorf("%s: want %v, not a JSON %s", mismatch.Field, mismatch.Type, mismatch.Value)
	} else {
		return fmt.Errorf("%s: %w", name, err)
	}
	return Pos{name, 1 + bytes.Count(text[:min(int(offset), len(text))], []byte("\n"))}.Errorf("%w", err)
}

// ParseJSON reads a JSON object in which keys stand for attributes, blocks and labels.
func ParseJSON(name string, text []byte) (Body, error) {
	expr, err := parseJSON(name, text)
	if err != nil {
		return nil, err
	}
	value, err := fromJSON(expr, 0)
	body, ok := value.(Body)
	if err == nil && !ok {
		err = fmt.Errorf("%s: want a JSON object, not %s", name, describe(value))
	}
	return body, err
}

func parseJSON(name string, text []byte) (hcl.Expression, error) {
	text, err := Clean(name, text, MaxSize)
	if err != nil {
		return nil, err
	}
	// Unlike HCL's parser, this one bounds its depth.
	if err := json.Unmarshal(text, new(any)); err != nil {
		return nil, JSONError(name, text, err)
	}
	expr, diags := hcljson.ParseExpression(text, name)
	return expr, fromDiagnostics(diags)
}

func fromJSON(expr hcl.Expression, depth int) (value any, err error) {
	if depth > MaxDepth {
		return nil, posOf(expr.Range()).Errorf("%w", errTooDeep)
	}
	if pairs, diags := hcl.ExprMap(expr); !diags.HasErrors() {
		body := Body{}
		for _, pair := range pairs {
			key, _ := pair.Key.Value(nil)
			if value, err = fromJSON(pair.Value, depth+1); err != nil {
				return nil, err
			}
			if key.AsString() != "//" { // HCL's way to write a comment in JSON
				body = append(body, Item{Key: key.AsString(), Value: value, Pos: posOf(pair.Key.Range())})
			}
		}
		return body, nil
	}
	if exprs, diags := hcl.ExprList(expr); !diags.HasErrors() {
		list := make([]any, len(exprs))
		for i := 0; i < len(exprs) && err == nil; i++ {
			list[i], err = fromJSON(exprs[i], depth+1)
		}
		return list, err
	}
	scalar, diags := expr.Value(nil)
	return fromCty(scalar), fromDiagnostics(diags)
}

// fromCty turns a known value into one that an [Item] can hold.
func fromCty(v cty.Value) any {
	switch t := v.Type(); {
	case v.IsNull() || !v.IsKnown():
		return nil
	case t == cty.String:
		return v.AsString()
	case t == cty.Bool:
		return v.True()
	case t == cty.Number:
		if n, accuracy := v.AsBigFloat().Int64(); accuracy == 0 {
			return n
		}
		f, _ := v.AsBigFloat().Float64()
		return f
	case t.IsMapType() || t.IsObjectType():
		body := Body{}
		for key, element := range v.Elements() {
			body = append(body, Item{Key: key.AsString(), Value: fromCty(element)})
		}
		return body
	case v.CanIterateElements():
		list := []any{}
		for _, element := range v.Elements() {
			list = append(list, fromCty(element))
		}
		return list
	}
	return nil
}

func posOf(r hcl.Range) Pos { return Pos{r.Filename, r.Start.Line} }

func fromDiagnostics(diags hcl.Diagnostics) error {
	var errs []error
	for _, d := range diags[:min(len(diags), maxErrors)] {
		var pos Pos
		if d.Subject != nil {
			pos = posOf(*d.Subject)
		}
		if d.Severity == hcl.DiagError {
			errs = append(errs, pos.Errorf("%s: %.500s", d.Summary, strings.Join(strings.Fields(d.Detail), " ")))
		}
	}
	return errors.Join(errs...)
}
