package hclfile

import (
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// CheckSyntax reports the mistakes of form in HCL 2 text, and evaluates nothing.
func CheckSyntax(name string, text []byte) error {
	_, err := (&evaluation{sources: map[string][]byte{}}).parse(File{name, text})
	return err
}

// SensitiveVariables names the variables of HCL 2 text that may be sensitive: those that have the
// attribute, unless it is plainly false. It evaluates nothing, and finds none in text that does not parse.
func SensitiveVariables(text []byte) (names []string) {
	file, err := (&evaluation{sources: map[string][]byte{}}).parse(File{"input", text})
	if err != nil {
		return nil
	}
	for _, block := range file.Blocks {
		attr := block.Body.Attributes["sensitive"]
		if block.Type != "variable" || attr == nil {
			continue
		}
		if literal, ok := attr.Expr.(*hclsyntax.LiteralValueExpr); !ok || !literal.Val.RawEquals(cty.False) {
			names = append(names, block.Labels...)
		}
	}
	return names
}
