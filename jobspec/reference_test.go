package jobspec

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caravan-scheduler/nomad/api/model"
)

var rewriteReference = flag.Bool("rewrite-reference", false, "write the manual's table of job keys")

func TestTheManualListsEveryKey(t *testing.T) {
	const path, header = "../website/docs/job-files.md", "| Block | Attributes | Blocks |\n|---|---|---|\n"
	manual, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(manual), header)
	want := prose + header + referenceTable()
	if *rewriteReference {
		err = os.WriteFile(path, []byte(want), 0o644)
	} else if diff := cmp.Diff(string(manual), want); diff != "" {
		err = fmt.Errorf("run: go test ./jobspec -run Manual -rewrite-reference\n%s", diff)
	}
	if err != nil {
		t.Error(err)
	}
}

func referenceTable() string {
	type block struct {
		name string
		typ  reflect.Type
	}
	var table strings.Builder
	blocks := []block{{"job", reflect.TypeFor[model.Job]()}}
	within := map[int]string{}
	for i := 0; i < len(blocks); i++ {
		var attributes, inner []string
		fields := fieldsOf(blocks[i].typ)
		for _, f := range fields {
			key, sf := "`"+f.key+"`", blocks[i].typ.Field(f.index)
			if sf.Name == "DynamicPorts" {
				f.key, key = "port", "`port`"
			}
			switch {
			case f.key == "":
				continue
			case f.marks&(unsupported|obsolete) != 0:
				key = "~~" + key + "~~"
			case f.marks&inPlace != 0:
				key += "°"
			}
			if !f.nested && !strings.HasSuffix(sf.Tag.Get("hcl"), ",block") {
				attributes = append(attributes, key)
				continue
			}
			inner = append(inner, key)
			if next := (block{f.key, elementOf(sf.Type)}); f.nested && f.marks&unsupported == 0 && !slices.Contains(blocks, next) {
				// Blocks that share a name, and not their keys, are told apart by what they are in.
				if slices.ContainsFunc(blocks, func(b block) bool { return b.name == next.name }) {
					within[len(blocks)] = blocks[i].name + " > "
				}
				blocks = append(blocks, next)
			}
		}
		name := within[i] + blocks[i].name
		if i == 0 || len(fields) > 0 && fields[0].label {
			name += ` "name"`
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s |\n", name, strings.Join(attributes, " "), strings.Join(inner, " "))
	}
	return table.String()
}
