package command

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/fixture"
)

var offer = flag.Bool("offer", false, "rewrite the record of what is offered to other programs")

func TestNothingThatWasOfferedIsGone(t *testing.T) {
	offered := fixture.Record{}
	for _, pkg := range []string{"api", "api/model", "jobspec", "plugins", "plugins/driver", "plugins/device"} {
		addPackage(t, offered, pkg)
	}
	for _, cmd := range All() {
		flags := &cli.Flags{FlagSet: flag.NewFlagSet(cmd.Name, flag.ContinueOnError)}
		if cmd.Setup != nil {
			cmd.Setup(flags)
		}
		for _, name := range append([]string{cmd.Name}, cmd.Aliases...) {
			offered.Add("nomad", name)
			flags.VisitAll(func(f *flag.Flag) { offered.Add("nomad "+name, "-"+f.Name) })
		}
	}
	for _, general := range regexp.MustCompile("(?m)^\\| `(-[\\w-]+)").FindAllStringSubmatch(cli.Reference(nil), -1) {
		offered.Add("options of every command", general[1])
	}
	// The agent's TestRouteTable keeps this list equal to what is served.
	routes := string(fixture.Read(t, "../website/docs/http-api.md"))
	for _, route := range regexp.MustCompile("(?m)^\\| `([A-Z]+ /[^`]*)`").FindAllStringSubmatch(routes, -1) {
		offered.Add("routes", regexp.MustCompile(`\{\w+`).ReplaceAllString(route[1], "{"))
	}

	const path = "testdata/offered.txt"
	if *offer {
		offered.Write(t, path)
	}
	offered.Keeps(t, path)
}

func addPackage(t *testing.T, offered fixture.Record, pkg string) {
	paths, err := filepath.Glob("../" + pkg + "/*.go")
	fixture.Check(t, err)
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		fixture.Check(t, err)
		ast.FileExports(file)
		ast.Inspect(file, dropParameterNames)
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				addFunc(offered, "go "+pkg, decl)
			case *ast.GenDecl:
				addSpecs(offered, "go "+pkg, decl)
			}
		}
	}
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

func addFunc(offered fixture.Record, heading string, decl *ast.FuncDecl) {
	signature := decl.Name.Name + strings.TrimPrefix(types.ExprString(decl.Type), "func")
	if decl.Recv == nil {
		offered.Add(heading, "func "+signature)
		return
	}
	receiver := types.ExprString(decl.Recv.List[0].Type)
	if name, _, _ := strings.Cut(strings.TrimPrefix(receiver, "*"), "["); token.IsExported(name) {
		offered.Add(heading+"."+name, fmt.Sprintf("func (%s) %s", receiver, signature))
	}
}

func addSpecs(offered fixture.Record, heading string, decl *ast.GenDecl) {
	for _, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for i, name := range spec.Names {
				fact := decl.Tok.String() + " " + name.Name
				if spec.Type != nil {
					fact += " " + types.ExprString(spec.Type)
				}
				// The words of an enumeration are sent and stored. Limits may change.
				if decl.Tok == token.CONST && spec.Type != nil && i < len(spec.Values) {
					fact += " = " + types.ExprString(spec.Values[i])
				}
				offered.Add(heading, fact)
			}
		case *ast.TypeSpec:
			if object, ok := spec.Type.(*ast.StructType); ok {
				offered.Add(heading, "type "+spec.Name.Name+" struct")
				addFields(offered, heading+"."+spec.Name.Name, object)
			} else { // an interface is one fact, since a new method breaks those who implement it
				offered.Add(heading, "type "+spec.Name.Name+" "+types.ExprString(spec.Type))
			}
		}
	}
}

func addFields(offered fixture.Record, heading string, object *ast.StructType) {
	for _, field := range object.Fields.List {
		fact := types.ExprString(field.Type)
		if field.Tag != nil {
			for _, key := range []string{"json", "hcl"} {
				if name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get(key), ","); name != "" {
					fact += " " + key + ":" + name
				}
			}
		}
		if field.Names == nil {
			offered.Add(heading, fact)
		}
		for _, name := range field.Names {
			offered.Add(heading, name.Name+" "+fact)
		}
	}
}
