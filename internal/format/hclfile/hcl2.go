package hclfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Inputs is what an HCL 2 file may use besides its own text.
type Inputs struct {
	// Env holds "NAME=value" pairs. Those named NOMAD_VAR_x set the variable x.
	Env []string
	// VarFiles override Env and each other, in order. Vars overrides them all.
	VarFiles []File
	Vars     map[string]string
	// Strict refuses a value in Vars or VarFiles for a variable that is not declared.
	Strict bool
	// AllowFiles enables the functions that read the local file system.
	AllowFiles bool
}

// File is a named text.
type File struct {
	Path string
	Text []byte
}

// ParseHCL2 reads and evaluates a file with variables, locals, functions and
// dynamic blocks. A reference to any other name, such as ${attr.cpu.arch}, stays
// as it was written, for a scheduler or a node to fill in.
func ParseHCL2(name string, text []byte, inputs Inputs) (Body, error) {
	e, file, err := begin(name, text, inputs)
	if err != nil {
		return nil, err
	}
	declarations := takeDeclarations(file)
	e.setVariables(declarations["variable"], declarations["variables"], inputs)
	if e.errs == nil {
		e.setLocals(declarations["locals"])
	}
	var body Body
	if e.errs == nil {
		body = e.body(file, e.root)
	}
	return body, errors.Join(e.errs...)
}

// begin parses a file, and prepares to evaluate it.
func begin(name string, text []byte, inputs Inputs) (*evaluation, *hclsyntax.Body, error) {
	e := &evaluation{sources: map[string][]byte{}, prepared: map[hclsyntax.Expression]bool{}, budget: maxWork}
	e.root = &hcl.EvalContext{Variables: map[string]cty.Value{}, Functions: e.functions(inputs.AllowFiles)}
	file, err := e.parse(File{name, text})
	return e, file, err
}

// takeDeclarations removes the blocks of variables and locals from a file, and returns them by type.
func takeDeclarations(file *hclsyntax.Body) map[string][]*hclsyntax.Block {
	declarations := map[string][]*hclsyntax.Block{}
	file.Blocks = slices.DeleteFunc(file.Blocks, func(b *hclsyntax.Block) bool {
		declarations[b.Type] = append(declarations[b.Type], b)
		return b.Type == "variable" || b.Type == "variables" || b.Type == "locals"
	})
	return declarations
}

// evaluation is the reading of one file and its inputs.
type evaluation struct {
	root     *hcl.EvalContext
	sources  map[string][]byte
	prepared map[hclsyntax.Expression]bool
	budget   int
	errs     []error
}

func (e *evaluation) report(err error) {
	if err != nil && len(e.errs) < maxErrors && !slices.ContainsFunc(e.errs, func(seen error) bool { return seen.Error() == err.Error() }) {
		e.errs = append(e.errs, err)
	}
}

func (e *evaluation) fail(at hcl.Range, format string, args ...any) {
	e.report(posOf(at).Errorf(format, args...))
}

func (e *evaluation) parse(f File) (*hclsyntax.Body, error) {
	text, err := Clean(f.Path, f.Text, MaxSize)
	if err != nil {
		return nil, err
	}
	text = append(text, '\n') // a heredoc may end the file
	if err := checkTokens(f.Path, text); err != nil {
		return nil, err
	}
	if e.sources[f.Path] != nil { // an expression finds its text by this name
		f.Path = fmt.Sprintf("%s (%d)", f.Path, len(e.sources)+1)
	}
	e.sources[f.Path] = text
	file, diags := hclsyntax.ParseConfig(text, f.Path, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, fromDiagnostics(diags)
	}
	return file.Body.(*hclsyntax.Body), nil
}

// value evaluates an expression. If that fails it reports why, and returns false.
func (e *evaluation) value(expr hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, bool) {
	if e.budget < 0 {
		return cty.NilVal, false
	}
	if !e.prepared[expr] {
		e.prepared[expr] = true
		e.keepRuntimeNames(expr, ctx)
		e.meter(expr)
	}
	v, diags := expr.Value(ctx)
	if !e.spend(e.sizeOf(v, 0)) {
		e.fail(expr.Range(), "%w", errTooMuchWork)
		return cty.NilVal, false
	}
	e.report(fromDiagnostics(diags))
	if !diags.HasErrors() && !v.IsWhollyKnown() {
		e.fail(expr.Range(), "this expression has no value")
	}
	return v, !diags.HasErrors() && v.IsWhollyKnown()
}

// keepRuntimeNames makes each reference to an unknown name evaluate to its own text.
func (e *evaluation) keepRuntimeNames(expr hclsyntax.Expression, ctx *hcl.EvalContext) {
	unknown := map[int]bool{}
	for _, reference := range expr.Variables() {
		scope := ctx
		for scope != nil && scope.Variables[reference.RootName()].Type() == cty.NilType {
			scope = scope.Parent()
		}
		unknown[reference.SourceRange().Start.Byte] = scope == nil
	}
	if len(unknown) == 0 {
		return
	}
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && call.Name == "convert" && len(call.Args) == 2 {
			for _, keyword := range call.Args[1].Variables() { // a type, such as list(string)
				delete(unknown, keyword.SourceRange().Start.Byte)
			}
		}
		if ref, ok := node.(*hclsyntax.ScopeTraversalExpr); ok && unknown[ref.SrcRange.Start.Byte] {
			text := asWritten(e.sources[ref.SrcRange.Filename], ref.SrcRange)
			ref.Traversal = hcl.Traversal{hcl.TraverseRoot{Name: text, SrcRange: ref.SrcRange}}
			e.root.Variables[text] = cty.StringVal(text)
		}
		return nil
	})
}

// asWritten returns a reference inside "${" and "}", with any spaces that it had there.
func asWritten(source []byte, r hcl.Range) string {
	from, to := r.Start.Byte, r.End.Byte
	for from > 0 && source[from-1] == ' ' {
		from--
	}
	for to < len(source) && source[to] == ' ' {
		to++
	}
	if text := string(source[max(0, from-2):min(len(source), to+1)]); strings.HasPrefix(text, "${") && strings.HasSuffix(text, "}") {
		return text
	}
	return "${" + string(r.SliceBytes(source)) + "}"
}

// inOrder returns the attributes of a body as they stand in the file.
func inOrder(body *hclsyntax.Body) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.SrcRange.Start.Byte, b.SrcRange.Start.Byte)
	})
}

func (e *evaluation) body(syntax *hclsyntax.Body, ctx *hcl.EvalContext) Body {
	body := Body{}
	if e.budget < 0 {
		return body
	} else if !e.spend(blockCost) {
		e.fail(syntax.SrcRange, "%w", errTooMuchWork)
	}
	for _, attr := range inOrder(syntax) {
		if v, ok := e.value(attr.Expr, ctx); ok {
			body = append(body, Item{Key: attr.Name, Value: fromCty(v), Pos: posOf(attr.NameRange)})
		}
	}
	for _, block := range syntax.Blocks {
		if len(block.Labels) > MaxDepth {
			e.fail(block.TypeRange, "%w", errTooDeep)
		} else if block.Type == "dynamic" {
			body = append(body, e.dynamic(block, ctx)...)
		} else {
			body = append(body, Item{block.Type, block.Labels, e.body(block.Body, ctx), true, posOf(block.TypeRange)})
		}
	}
	return body
}

// only reports the attributes of a block that are not among names, and whether there are none.
func (e *evaluation) only(block *hclsyntax.Block, names ...string) (ok bool) {
	ok = true
	for _, attr := range inOrder(block.Body) {
		if !slices.Contains(names, attr.Name) {
			e.fail(attr.NameRange, "unknown key %q in %s%s", attr.Name, block.Type, Suggest(attr.Name, names))
			ok = false
		}
	}
	return ok
}

// dynamic returns a block for each element of for_each.
func (e *evaluation) dynamic(block *hclsyntax.Block, ctx *hcl.EvalContext) (blocks Body) {
	attrs, inner := block.Body.Attributes, block.Body.Blocks
	if !e.only(block, "for_each", "iterator", "labels") {
		return nil
	}
	if len(block.Labels) != 1 || attrs["for_each"] == nil || len(inner) != 1 || inner[0].Type != "content" {
		e.fail(block.TypeRange, `a dynamic block is written: dynamic "type" { for_each = ...  content { ... } }`)
		return nil
	}
	iterator := block.Labels[0]
	if attr := attrs["iterator"]; attr != nil {
		if iterator = hcl.ExprAsKeyword(attr.Expr); iterator == "" {
			e.fail(attr.SrcRange, "iterator must be one name, without quotes")
			return nil
		}
	}
	collection, ok := e.value(attrs["for_each"].Expr, ctx)
	if !ok {
		return nil
	} else if collection.IsNull() || !collection.CanIterateElements() {
		e.fail(attrs["for_each"].SrcRange, "for_each must be a list, set or map, not %s", describe(fromCty(collection)))
		return nil
	}
	for key, value := range collection.Elements() {
		if e.budget < 0 {
			break
		}
		scope := ctx.NewChild()
		scope.Variables = map[string]cty.Value{iterator: cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})}
		item := Item{Key: block.Labels[0], Block: true, Pos: posOf(block.TypeRange)}
		if attr := attrs["labels"]; attr != nil {
			e.evaluateInto(attr, scope, &item.Labels)
		}
		if len(item.Labels) > MaxDepth {
			e.fail(block.TypeRange, "%w", errTooDeep)
		}
		item.Value = e.body(inner[0].Body, scope)
		blocks = append(blocks, item)
	}
	return blocks
}

// evaluateInto stores the value of an attribute in what into points to.
func (e *evaluation) evaluateInto(attr *hclsyntax.Attribute, ctx *hcl.EvalContext, into any) bool {
	v, ok := e.value(attr.Expr, ctx)
	if !ok {
		return false
	}
	err := (&decoding{Decoder: new(Decoder)}).convert(fromCty(v), reflect.ValueOf(into))
	if err != nil {
		e.fail(attr.SrcRange, "%s: %w", attr.Name, err)
	}
	return err == nil
}

// IsHCL2 reports whether text has the syntax of HCL 2.
func IsHCL2(text []byte) bool {
	_, err := (&evaluation{sources: map[string][]byte{}}).parse(File{Text: text})
	return err == nil
}
