package hclfile

import (
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	"github.com/hashicorp/hcl/hcl/token"
)

// ParseHCL1 reads the first version of HCL, which has no expressions.
func ParseHCL1(name string, text []byte) (body Body, err error) {
	if text, err = Clean(name, text, MaxSize); err != nil {
		return nil, err
	}
	reader := hcl1Reader{Pos{name, 1}}
	defer func() {
		// The library panics on a literal that it cannot convert, such as 1e999.
		if cause := recover(); cause != nil {
			body, err = nil, reader.at.Errorf("malformed value: %v", cause)
		}
	}()
	if err := checkHCL1Depth(name, text); err != nil {
		return nil, err
	}
	file, err := parser.ParseDontErrorOnDuplicateKeys(text)
	if at, ok := errors.AsType[*parser.PosError](err); ok {
		return nil, Pos{name, at.Pos.Line}.Errorf("%w", at.Err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return reader.value(file.Node).(Body), nil
}

func checkHCL1Depth(name string, text []byte) error {
	tokens := scanner.New(text)
	tokens.Error = func(token.Pos, string) {} // the parser reports these
	depth := 0
	for t := tokens.Scan(); t.Type != token.EOF; t = tokens.Scan() {
		switch t.Type {
		case token.LBRACE, token.LBRACK:
			depth++
			if depth > MaxDepth {
				return Pos{name, t.Pos.Line}.Errorf("%w", errTooDeep)
			}
		case token.RBRACE, token.RBRACK:
			depth = max(0, depth-1)
		}
	}
	return nil
}

type hcl1Reader struct{ at Pos }

func (r *hcl1Reader) value(node ast.Node) any {
	switch node := node.(type) {
	case *ast.LiteralType:
		return node.Token.Value()
	case *ast.ListType:
		list := make([]any, len(node.List))
		for i, element := range node.List {
			list[i] = r.value(element)
		}
		return list
	case *ast.ObjectType:
		return r.value(node.List)
	case *ast.ObjectList:
		body := Body{}
		for _, entry := range node.Items {
			r.at.Line = entry.Pos().Line
			item := Item{Key: entry.Keys[0].Token.Value().(string), Pos: r.at}
			for _, label := range entry.Keys[1:] {
				item.Labels = append(item.Labels, label.Token.Value().(string))
			}
			if len(item.Labels) > MaxDepth {
				panic(errTooDeep)
			}
			item.Value = r.value(entry.Val)
			_, isObject := item.Value.(Body)
			item.Block = isObject && !entry.Assign.IsValid()
			body = append(body, item)
		}
		return body
	}
	return nil
}
