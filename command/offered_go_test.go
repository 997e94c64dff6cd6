package command

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/fixture"
)

// What is offered to Go programs. website/docs/guarantees.md says the same in words.
var (
	wholePackages = []string{"api", "plugins", "plugins/driver", "plugins/device"}
	jobspecNames  = []string{"Parse", "ParseQueues", "SetDefaults", "Unsupported", "Validate"}
	// modelNames are offered besides the types that wholePackages use. The second
	// line has the bodies of webhooks and of routes that have no method in package api.
	modelNames = []string{
		"Value", "AllNamespaces",
		"AgentHealth", "AgentHost", "JobStabilityRequest", "Notification", "OIDCDiscovery", "SessionResponse",
	}
	// modelMethods are those that the examples use.
	modelMethods = []string{"Workload.Key", "JobKey.String"}
)

func addGoPackages(t *testing.T, offered fixture.Record) {
	model, jobspec := readPackage(t, "api/model"), readPackage(t, "jobspec")
	all := func(string) bool { return true }
	fromModel := slices.Clone(modelNames)
	for _, path := range wholePackages {
		pkg := readPackage(t, path)
		pkg.addTo(offered, all)
		pkg.addMethodsTo(offered, all)
		for _, name := range pkg.fromModel {
			if model.types[name] != nil {
				fromModel = append(fromModel, name)
			}
		}
	}
	model.addTo(offered, model.reachedFrom(slices.Concat(fromModel, model.words)))
	model.addMethodsTo(offered, func(name string) bool { return slices.Contains(modelMethods, name) })
	jobspec.addTo(offered, jobspec.reachedFrom(jobspecNames))

	// These Go types may change, but not the text that they stand for.
	for name, field := range jobspec.fields {
		if key := tagName(field, "hcl"); key != "" {
			offered.Add("keys of "+name, key)
		}
	}
	for name, field := range readPackage(t, "internal/wire/dashboard").fields {
		for _, fact := range fieldFacts(field) {
			key, _, _ := strings.Cut(fact, " ")
			offered.Add("JSON of a survey's "+name, key)
		}
	}
}

// goPackage is the exported part of a package, in the order of its source.
type goPackage struct {
	heading string
	funcs   []*ast.FuncDecl
	specs   []goSpec
	types   map[string]*ast.TypeSpec
	// fromModel has each name of package model that it uses, in function bodies too.
	fromModel []string
	// words names the untyped strings in blocks of constants, such as a constraint's operators.
	words []string
}

type goSpec struct {
	keyword token.Token
	ast.Spec
}

func readPackage(t *testing.T, path string) *goPackage {
	pkg := &goPackage{heading: "go " + path, types: map[string]*ast.TypeSpec{}}
	files, err := filepath.Glob("../" + path + "/*.go")
	fixture.Check(t, err)
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		fixture.Check(t, err)
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && types.ExprString(selector.X) == "model" {
				pkg.fromModel = append(pkg.fromModel, selector.Sel.Name)
			}
		}
		ast.FileExports(file)
		ast.Inspect(file, dropParameterNames)
		for _, decl := range file.Decls {
			pkg.declare(decl)
		}
	}
	return pkg
}

func (p *goPackage) declare(decl ast.Decl) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		p.funcs = append(p.funcs, decl)
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			p.specs = append(p.specs, goSpec{decl.Tok, spec})
			if typ, ok := spec.(*ast.TypeSpec); ok {
				p.types[typ.Name.Name] = typ
			}
			if value, ok := spec.(*ast.ValueSpec); ok && decl.Tok == token.CONST && decl.Lparen.IsValid() && isUntypedString(value) {
				p.words = append(p.words, value.Names[0].Name)
			}
		}
	}
}

func isUntypedString(spec *ast.ValueSpec) bool {
	if spec.Type != nil || len(spec.Values) != 1 {
		return false
	}
	literal, ok := spec.Values[0].(*ast.BasicLit)
	return ok && literal.Kind == token.STRING
}

// dropParameterNames leaves only what callers depend on.
func dropParameterNames(node ast.Node) bool {
	if fn, ok := node.(*ast.FuncType); ok {
		for _, list := range []*ast.FieldList{fn.Params, fn.Results} {
			if list == nil {
				continue
			}
			var bare []*ast.Field
			for _, field := range list.List {
				for range max(1, len(field.Names)) {
					bare = append(bare, &ast.Field{Type: field.Type})
				}
			}
			list.List = bare
		}
	}
	return true
}

// reachedFrom returns a test for the given names, and for the types that are needed to use them.
func (p *goPackage) reachedFrom(names []string) func(name string) bool {
	reached := map[string]bool{}
	var visit func(ast.Node) bool
	reach := func(name string) {
		if reached[name] {
			return
		}
		reached[name] = true
		if typ := p.types[name]; typ != nil {
			ast.Inspect(typ.Type, visit)
		}
	}
	visit = func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Field: // its name may be that of a type too
			if !onlyStored(node) {
				ast.Inspect(node.Type, visit)
			}
			return false
		case *ast.SelectorExpr: // of another package
			return false
		case *ast.Ident:
			reach(node.Name)
		}
		return true
	}
	for _, name := range names {
		reach(name)
	}
	for _, fn := range p.funcs {
		if fn.Recv == nil && slices.Contains(names, fn.Name.Name) {
			ast.Inspect(fn.Type, visit)
		}
	}
	return func(name string) bool { return reached[name] }
}

// addTo records the functions, types and values that are chosen. A chosen type brings its constants.
func (p *goPackage) addTo(offered fixture.Record, chosen func(name string) bool) {
	for _, fn := range p.funcs {
		if fn.Recv == nil && chosen(fn.Name.Name) {
			offered.Add(p.heading, "func "+signature(fn))
		}
	}
	for _, declared := range p.specs {
		switch spec := declared.Spec.(type) {
		case *ast.ValueSpec:
			enumerated := declared.keyword == token.CONST && spec.Type != nil
			for i, name := range spec.Names {
				if !chosen(name.Name) && (!enumerated || !chosen(types.ExprString(spec.Type))) {
					continue
				}
				fact := declared.keyword.String() + " " + name.Name
				if spec.Type != nil {
					fact += " " + types.ExprString(spec.Type)
				}
				// The words of an enumeration are sent and stored. Limits may change.
				if enumerated && i < len(spec.Values) {
					fact += " = " + types.ExprString(spec.Values[i])
				}
				offered.Add(p.heading, fact)
			}
		case *ast.TypeSpec:
			if !chosen(spec.Name.Name) {
				continue
			}
			if _, ok := spec.Type.(*ast.StructType); ok {
				offered.Add(p.heading, "type "+spec.Name.Name+" struct")
			} else { // an interface is one fact, since a new method breaks those who implement it
				offered.Add(p.heading, "type "+spec.Name.Name+" "+types.ExprString(spec.Type))
			}
		}
	}
	for name, field := range p.fields {
		if chosen(name) && !onlyStored(field) {
			for _, fact := range fieldFacts(field) {
				offered.Add(p.heading+"."+name, fact)
			}
		}
	}
}

// addMethodsTo records the methods that are chosen, by names such as "Client.Job".
func (p *goPackage) addMethodsTo(offered fixture.Record, chosen func(name string) bool) {
	for _, fn := range p.funcs {
		if fn.Recv == nil {
			continue
		}
		receiver := types.ExprString(fn.Recv.List[0].Type)
		name, _, _ := strings.Cut(strings.TrimPrefix(receiver, "*"), "[")
		if token.IsExported(name) && chosen(name+"."+fn.Name.Name) {
			offered.Add(p.heading+"."+name, fmt.Sprintf("func (%s) %s", receiver, signature(fn)))
		}
	}
}

func signature(fn *ast.FuncDecl) string {
	return fn.Name.Name + strings.TrimPrefix(types.ExprString(fn.Type), "func")
}

// fields yields each field of each struct, with the struct's name.
func (p *goPackage) fields(yield func(string, *ast.Field) bool) {
	for _, declared := range p.specs {
		spec, ok := declared.Spec.(*ast.TypeSpec)
		if !ok {
			continue
		}
		if object, ok := spec.Type.(*ast.StructType); ok {
			for _, field := range object.Fields.List {
				if !yield(spec.Name.Name, field) {
					return
				}
			}
		}
	}
}

// fieldFacts has one fact for each name that a field declares, or one for an embedded type.
func fieldFacts(field *ast.Field) (facts []string) {
	fact := types.ExprString(field.Type)
	for _, key := range []string{"json", "hcl"} {
		if name := tagName(field, key); name != "" {
			fact += " " + key + ":" + name
		}
	}
	if field.Names == nil {
		return []string{fact}
	}
	for _, name := range field.Names {
		facts = append(facts, name.Name+" "+fact)
	}
	return facts
}

// onlyStored reports whether a field is in the replicated state, but in no request or reply.
func onlyStored(field *ast.Field) bool {
	return tagName(field, "json") == "-" && strings.Contains(field.Tag.Value, "cbor:")
}

func tagName(field *ast.Field, key string) string {
	if field.Tag == nil {
		return ""
	}
	name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get(key), ",")
	return name
}
