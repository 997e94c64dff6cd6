package hclfile

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// BlockName finds a block by its type and, unless that is empty, its label.
type BlockName struct{ Type, Label string }

// SetAttribute returns text in which an attribute of the block at the end of a path has a value,
// given as HCL. All else stays as it was written. It reports false if the text does not spell
// that block out, as with a dynamic one.
func SetAttribute(text []byte, path []BlockName, name, value string) ([]byte, bool) {
	e := &evaluation{sources: map[string][]byte{}}
	body, err := e.parse(File{"input", text})
	if err != nil {
		return nil, false
	}
	var block *hclsyntax.Block
	for _, step := range path {
		at := slices.IndexFunc(body.Blocks, func(b *hclsyntax.Block) bool {
			return b.Type == step.Type && (step.Label == "" || slices.Equal(b.Labels, []string{step.Label}))
		})
		if at < 0 {
			return nil, false
		}
		block = body.Blocks[at]
		body = block.Body
	}
	// The ranges count bytes of the text as it was cleaned, to which parse has added a last newline.
	text = bytes.TrimSuffix(e.sources["input"], []byte("\n"))
	if attr := body.Attributes[name]; attr != nil {
		span := attr.Expr.Range()
		text = slices.Concat(text[:span.Start.Byte], []byte(value), text[span.End.Byte:])
	} else {
		at, indent := block.OpenBraceRange.End.Byte, strings.Repeat(" ", block.TypeRange.Start.Column+1)
		text = slices.Concat(text[:at], []byte("\n"+indent+name+" = "+value), text[at:])
	}
	return text, IsHCL2(text) // a block on one line has no room for another attribute
}
