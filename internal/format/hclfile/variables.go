package hclfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// variable is an input that a file declares.
type variable struct {
	name string
	at   hcl.Range
	typ  cty.Type
	// optional fills in the optional attributes of an object type.
	optional *typeexpr.Defaults
	value    cty.Value
	// assigned says that set has given it a value.
	assigned bool
	// structured is set if text from a flag or the environment is an expression.
	structured bool
	rules      []*hclsyntax.Block
}

func (v *variable) set(value cty.Value) error {
	if v.optional != nil {
		value = v.optional.Apply(value)
	}
	converted, err := convert.Convert(value, v.typ)
	if err != nil {
		return fmt.Errorf("variable %q must be of type %s: %w", v.name, typeexpr.TypeString(v.typ), err)
	}
	v.value, v.assigned = converted, true
	return nil
}

// declareVariables returns the variables of "variable" and "variables" blocks, with their defaults.
func (e *evaluation) declareVariables(single, several []*hclsyntax.Block) map[string]*variable {
	declared := map[string]*variable{}
	declare := func(v *variable, initial *hclsyntax.Attribute) {
		if declared[v.name] != nil {
			e.fail(v.at, "variable %q is declared twice", v.name)
		}
		declared[v.name] = v
		shape := v.typ
		if initial != nil {
			if value, ok := e.value(initial.Expr, e.root); ok {
				e.assign(v, value, posOf(initial.SrcRange))
				if shape == cty.DynamicPseudoType {
					shape = value.Type()
				}
			}
		}
		v.structured = shape != cty.String && shape != cty.DynamicPseudoType
	}
	for _, block := range several {
		for _, attr := range e.assignments(block) {
			declare(&variable{name: attr.Name, at: attr.NameRange, typ: cty.DynamicPseudoType}, attr)
		}
	}
	for _, block := range single {
		if len(block.Labels) != 1 {
			e.fail(block.TypeRange, `variable needs one name, as in: variable "name" { ... }`)
			continue
		}
		e.only(block, "type", "default", "description", "sensitive")
		if attr := block.Body.Attributes["sensitive"]; attr != nil {
			e.evaluateInto(attr, e.root, new(bool)) // [SensitiveVariables] gives it its effect
		}
		v := &variable{name: block.Labels[0], at: block.TypeRange, typ: cty.DynamicPseudoType, rules: block.Body.Blocks}
		if attr := block.Body.Attributes["type"]; attr != nil {
			var diags hcl.Diagnostics
			e.meter(attr.Expr)
			v.typ, v.optional, diags = typeexpr.TypeConstraintWithDefaults(attr.Expr)
			e.report(fromDiagnostics(diags))
		}
		declare(v, block.Body.Attributes["default"])
	}
	return declared
}

// setVariables defines "var", from the file's declarations and the inputs.
func (e *evaluation) setVariables(single, several []*hclsyntax.Block, inputs Inputs) {
	declared := e.declareVariables(single, several)
	e.applyInputs(declared, inputs)
	if e.errs != nil {
		return
	}

	values := map[string]cty.Value{}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		values[name] = declared[name].value
		if values[name].Type() == cty.NilType {
			e.fail(declared[name].at, "variable %q has no value; give it a default, or pass -var %s=VALUE", name, name)
		}
	}
	if e.errs != nil {
		return
	}
	e.root.Variables["var"] = cty.ObjectVal(values)
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		e.checkRules(declared[name])
	}
}

func (e *evaluation) assign(v *variable, value cty.Value, at Pos) {
	if err := v.set(value); err != nil {
		e.report(at.Errorf("%w", err))
	}
}

// assignments returns the attributes of a block that may hold nothing else.
func (e *evaluation) assignments(block *hclsyntax.Block) []*hclsyntax.Attribute {
	if len(block.Labels)+len(block.Body.Blocks) > 0 {
		e.fail(block.TypeRange, "%s can hold only lines of the form: name = value", block.Type)
	}
	return inOrder(block.Body)
}

func (e *evaluation) applyInputs(declared map[string]*variable, inputs Inputs) {
	// Flags and files share this, so that they treat an undeclared name alike.
	lookup := func(name string, at Pos) *variable {
		if declared[name] == nil && inputs.Strict && len(e.errs) < maxErrors {
			e.report(at.Errorf("a value is given for variable %q, which is not declared (-hcl2-strict=false allows that)%s",
				name, Suggest(name, slices.Sorted(maps.Keys(declared)))))
		}
		return declared[name]
	}
	for _, pair := range inputs.Env {
		key, text, _ := strings.Cut(pair, "=")
		if name, ok := strings.CutPrefix(key, "NOMAD_VAR_"); ok && declared[name] != nil {
			e.assignText(declared[name], key, text)
		}
	}
	for _, file := range inputs.VarFiles {
		for _, attr := range e.varFile(file) {
			if v := lookup(attr.Name, posOf(attr.SrcRange)); v != nil {
				if value, ok := e.value(attr.Expr, e.root); ok {
					e.assign(v, value, posOf(attr.SrcRange))
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inputs.Vars)) {
		if v := lookup(name, Pos{}); v != nil {
			e.assignText(v, "-var "+name, inputs.Vars[name])
		}
	}
}

func (e *evaluation) assignText(v *variable, origin, text string) {
	if !v.structured {
		e.assign(v, cty.StringVal(text), Pos{})
		return
	}
	body, err := e.parse(File{origin, []byte("value = " + text)})
	if err != nil {
		e.report(err)
	} else if expr := body.Attributes["value"].Expr; len(expr.Variables()) > 0 && v.typ == cty.DynamicPseudoType {
		e.assign(v, cty.StringVal(text), Pos{})
	} else if value, ok := e.value(expr, e.root); ok {
		e.assign(v, value, Pos{origin, 1})
	}
}

// varFile returns the assignments in a file of HCL or JSON.
func (e *evaluation) varFile(file File) (attrs []*hclsyntax.Attribute) {
	if !IsJSON(file.Text) {
		body, err := e.parse(file)
		e.report(err)
		if err != nil {
			return nil
		}
		return e.assignments(&hclsyntax.Block{Type: "a variables file", Body: body, TypeRange: body.SrcRange})
	}
	expr, err := parseJSON(file.Path, file.Text)
	e.report(err)
	if err != nil {
		return nil
	}
	pairs, _ := hcl.ExprMap(expr)
	for _, pair := range pairs {
		name, _ := pair.Key.Value(nil)
		value, diags := pair.Value.Value(nil)
		e.report(fromDiagnostics(diags))
		at := pair.Key.Range()
		attrs = append(attrs, &hclsyntax.Attribute{Name: name.AsString(), SrcRange: at, Expr: &hclsyntax.LiteralValueExpr{Val: value, SrcRange: at}})
	}
	return attrs
}

func (e *evaluation) checkRules(v *variable) {
	for _, rule := range v.rules {
		condition, message := rule.Body.Attributes["condition"], rule.Body.Attributes["error_message"]
		if rule.Type != "validation" || !e.only(rule, "condition", "error_message") || condition == nil || message == nil {
			e.fail(rule.TypeRange, "a variable's only block is: validation { condition = ...  error_message = ... }")
			continue
		}
		var holds bool
		var text string
		if e.evaluateInto(condition, e.root, &holds) && !holds && e.evaluateInto(message, e.root, &text) {
			e.fail(rule.TypeRange, "variable %q: %s", v.name, text)
		}
	}
}

// setLocals defines "local". Locals may use each other, in any order.
func (e *evaluation) setLocals(blocks []*hclsyntax.Block) {
	declared := map[string]*hclsyntax.Attribute{}
	for _, block := range blocks {
		for _, attr := range e.assignments(block) {
			if declared[attr.Name] != nil {
				e.fail(attr.NameRange, "local %q is declared twice", attr.Name)
			}
			declared[attr.Name] = attr
		}
	}
	values, started := map[string]cty.Value{}, map[string]bool{}
	var resolve func(name string) bool
	resolve = func(name string) bool {
		if _, done := values[name]; done || e.errs != nil {
			return done
		}
		attr := declared[name]
		if started[name] {
			e.fail(attr.NameRange, "local %q depends on itself", name)
			return false
		}
		started[name] = true
		needs := map[string]cty.Value{}
		for _, other := range localsIn(attr.Expr) {
			if declared[other] == nil {
				continue // evaluating says so
			} else if !resolve(other) {
				return false
			}
			needs[other] = values[other]
		}
		scope := e.root.NewChild()
		scope.Variables = map[string]cty.Value{"local": cty.ObjectVal(needs)}
		value, ok := e.value(attr.Expr, scope)
		if ok {
			values[name] = value
		}
		return ok
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		resolve(name)
	}
	e.root.Variables["local"] = cty.ObjectVal(values)
}

// localsIn returns the names of the locals that an expression uses.
func localsIn(expr hclsyntax.Expression) (names []string) {
	for _, reference := range expr.Variables() {
		if reference.RootName() != "local" || len(reference) < 2 {
			continue
		}
		switch step := reference[1].(type) {
		case hcl.TraverseAttr:
			names = append(names, step.Name)
		case hcl.TraverseIndex:
			if name, ok := fromCty(step.Key).(string); ok {
				names = append(names, name)
			}
		}
	}
	return names
}
