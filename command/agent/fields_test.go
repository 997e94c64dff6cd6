//go:build linux

package agent

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/fixture"
)

const module = "github.com/caravan-scheduler/nomad/"

// unreadKeys are the keys that neither a server nor a client reads, each with its reason.
var unreadKeys = map[string]string{
	"job > all_at_once":                               "gets a warning",
	"docker > auth > email":                           "gets a warning",
	"job > group > task > consul > cluster":           `is "default", or refused`,
	"job > group > task > service > cluster":          `is "default", or refused`,
	"job > update":                                    "passes to the groups",
	"job > reschedule":                                "passes to the groups",
	"job > migrate":                                   "passes to the groups",
	"job > group > restart":                           "passes to the tasks",
	"job > group > task > scaling > min":              "bounds the count in validation",
	"job > group > task > scaling > max":              "bounds the count in validation",
	"job > group > task > scaling > policy":           "is served to autoscalers",
	"job > group > disconnect > lost_after":           "passes to max_client_disconnect",
	"job > group > disconnect > stop_on_client_after": "passes to stop_after_client_disconnect",
	"job > ui":                              "is shown",
	"job > ui > description":                "is shown",
	"job > ui > link":                       "is shown",
	"job > ui > link > label":               "is shown",
	"job > ui > link > url":                 "is shown",
	"queues > admission_check > parameters": "is served to controllers",
	"queues > queue > description":          "is shown",
	"queues > priority_class > description": "is shown",
}

// A key that is only parsed, validated or displayed has been accepted and then ignored.
func TestEveryKeyOfAFileIsReadOrTaggedAsNot(t *testing.T) {
	code, seen, found := checkAgentSource(t), map[types.Type]bool{}, map[string]bool{}
	var visit func(typ types.Type, path string)
	visit = func(typ types.Type, path string) {
		if container, ok := typ.Underlying().(interface{ Elem() types.Type }); ok {
			visit(container.Elem(), path)
			return
		}
		block, ok := typ.Underlying().(*types.Struct)
		if !ok || seen[typ] {
			return
		}
		seen[typ] = true
		for i := range block.NumFields() {
			field, tag := block.Field(i), reflect.StructTag(block.Tag(i))
			key, _, isKey := strings.Cut(tag.Get("hcl"), ",")
			switch name := path + " > " + key; {
			case tag.Get("model") == "unsupported", tag.Get("model") == "obsolete", tag.Get("model") == "server":
			case !isKey && key == "":
				visit(field.Type(), path)
			case code.read[field]:
				visit(field.Type(), name)
			case unreadKeys[name] == "":
				t.Errorf("nothing reads %s (%s): give it an effect, or tag it as unsupported or obsolete", name, field.Name())
			default:
				found[name] = true
				visit(field.Type(), name)
			}
		}
	}
	for _, root := range [][3]string{
		{"job", "api/model", "Job"}, {"queues", "api/model", "QueueSet"}, {"agent", "command/agent", "Config"},
		{"raw_exec", "jobspec", "RawExecConfig"}, {"exec", "jobspec", "ExecConfig"}, {"docker", "jobspec", "DockerConfig"},
		{"host", "jobspec", "HostConfig"}, {"plugin host", "drivers/host", "Config"},
		{"plugin raw_exec", "drivers/rawexec", "Config"}, {"plugin exec", "drivers/exec", "Config"}, {"plugin docker", "drivers/docker", "Config"},
		{"qemu", "jobspec", "QEMUConfig"}, {"plugin qemu", "drivers/qemu", "Config"},
	} {
		visit(code.packages[module+root[1]].Scope().Lookup(root[2]).Type(), root[0])
	}
	for name := range unreadKeys {
		if !found[name] {
			t.Errorf("%s is read now, or gone: take it off the list", name)
		}
	}
}

// source is this module's part of the agent, with its types checked.
type source struct {
	packages map[string]*types.Package
	others   types.Importer
	// read holds the fields that code which acts on them selects.
	read map[types.Object]bool
}

func (s *source) Import(path string) (*types.Package, error) {
	if pkg := s.packages[path]; pkg != nil {
		return pkg, nil
	}
	return s.others.Import(path)
}

// passive matches the packages that only parse, validate or display what others declare.
var passive = regexp.MustCompile(`^(jobspec|ui|command/(cli|view))$`)

func checkAgentSource(t *testing.T) *source {
	listing, err := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles,CgoFiles").Output()
	fixture.Check(t, err)
	fset, compiled := token.NewFileSet(), map[string]string{}
	s := &source{packages: map[string]*types.Package{}, read: map[types.Object]bool{}}
	s.others = importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for packages := json.NewDecoder(bytes.NewReader(listing)); packages.More(); { // each follows what it imports
		var pkg struct {
			ImportPath, Dir, Export string
			GoFiles, CgoFiles       []string
		}
		fixture.Check(t, packages.Decode(&pkg))
		folder, own := strings.CutPrefix(pkg.ImportPath, module)
		if compiled[pkg.ImportPath] = pkg.Export; !own {
			continue
		}
		var files []*ast.File
		for _, name := range append(pkg.GoFiles, pkg.CgoFiles...) {
			file, err := parser.ParseFile(fset, filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution)
			fixture.Check(t, err)
			files = append(files, file)
		}
		info := &types.Info{Uses: map[*ast.Ident]types.Object{}}
		s.packages[pkg.ImportPath], err = (&types.Config{Importer: s, FakeImportC: true}).Check(pkg.ImportPath, fset, files, info)
		fixture.Check(t, err)
		for _, file := range files {
			for field := range selections(file, info) {
				s.read[field] = s.read[field] || !passive.MatchString(folder) || folder == "ui" && field.Pkg().Name() == "ui"
			}
		}
	}
	return s
}

// selections returns what a file selects, other than to assign to it.
func selections(file *ast.File, info *types.Info) map[types.Object]bool {
	assigned, selected := map[ast.Expr]bool{}, map[types.Object]bool{}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.AssignStmt:
			for _, target := range node.Lhs {
				assigned[target] = true
			}
		case *ast.SelectorExpr:
			if field, ok := info.Uses[node.Sel].(*types.Var); ok && !assigned[node] {
				selected[field] = true
			}
		}
	}
	return selected
}
