package hclfile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

func TestSettingsReadAlikeInHCLAndJSON(t *testing.T) {
	type plugin struct {
		Name   string         `hcl:",label"`
		Config map[string]any `hcl:"config,block"`
	}
	type settings struct {
		Kept    string            `hcl:"kept,optional"`
		Wait    time.Duration     `hcl:"wait,optional"`
		Meta    map[string]string `hcl:"meta,block"`
		Plugins []plugin          `hcl:"plugin,block"`
		Rest    map[string]any    `hcl:",remain"`
	}
	want := settings{"yes", time.Minute, map[string]string{"a.b": "1"}, []plugin{{"p", map[string]any{"on": true}}}, map[string]any{"other": 1.5}}
	for _, text := range []string{
		`wait = "1m"  meta { "a.b" = 1 }  plugin "p" { config { on = true } }  other = 1.5`,
		`{"wait": "1m", "meta": {"a.b": 1}, "plugin": {"p": {"config": {"on": true}}}, "other": 1.5}`,
		`{"wait": "1m", "meta": [{"a.b": "1"}], "plugin": [{"p": [{"config": [{"on": true}]}]}], "other": 1.5, "//": "note"}`,
	} {
		got := settings{Kept: "yes"}
		err := hclfile.Decode("f", []byte(text), &got)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", text, err, diff)
		}
	}
}

// evaluate returns what the file's attributes and blocks come to, or its error.
func evaluate(text string, inputs hclfile.Inputs) string {
	body, err := hclfile.ParseHCL2("f", []byte(text), inputs)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(body.Map())
}

func TestLanguage(t *testing.T) {
	for text, want := range map[string]string{
		`a = "${attr.cpu.arch}-${NOMAD_PORT_http}-${meta["x"]}-$${x}"`: `map[a:${attr.cpu.arch}-${NOMAD_PORT_http}-${meta["x"]}-${x}]`,
		`a = [for n in [1, 2] : "${n * 2}${node.id}" if n > 0]`:        "map[a:[2${node.id} 4${node.id}]]",
		`a = { for k, v in { x = 1 } : upper(k) => v }`:                "map[a:[map[X:1]]]",
		`a = try({}.b, format("%03d", 7))`:                             "map[a:007]",
		`a = convert(["1"], list(number))[0] + 1`:                      "map[a:2]",
		`a = [{ b = 1 }][*].b`:                                         "map[a:[1]]",
		`a = "%{for s in split(",", "x,y")}<${s}>%{endfor}"`:           "map[a:<x><y>]",
		`a = jsonencode(yamldecode("b: [1]"))`:                         `map[a:{"b":[1]}]`,
		"a = <<-E\n  b\n  E":                                           "map[a:b\n]",
		"locals {\nz = local.y + 1\ny = 1\n}\na = local.z":             "map[a:2]",
		"locals {\nz = local.y\ny = local.z\n}":                        `local "y" depends on itself`,
		"a = <<E \nb\nE":                                               "f:1: a heredoc starts with",
		"a = 1\rb = 2":                                                 "CR alone",
		"a = var.b":                                                    `does not have an attribute named "b"`,
		`variable "v" {}`:                                              `f:1: variable "v" has no value`,
		"variable \"v\" {\ntype = object({ n = optional(number, 3) })\ndefault = {}\n}\na = var.v.n":                                                                                   "map[a:3]",
		"variable \"v\" {\ndefault = 1\nvalidation {\ncondition = var.v > 1\nerror_message = \"Too few.\"\n}\n}":                                                                       `f:3: variable "v": Too few.`,
		"dynamic \"b\" {\nfor_each = { x = [1] }\niterator = it\nlabels = [it.key]\ncontent {\ndynamic \"c\" {\nfor_each = it.value\ncontent { v = \"${it.key}${c.value}\" }\n}\n}\n}": "map[b:[map[x:[map[c:[map[v:x1]]]]]]]",
		"dynamic \"b\" {\nfor_each = 1\ncontent {}\n}": "f:2: for_each must be a list",
	} {
		if got := evaluate(text, hclfile.Inputs{}); !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestInputsOverrideEachOther(t *testing.T) {
	const text = `
variables {
  a = "default"
  b = "default"
  c = "default"
  d = "default"
}
variable "list" { type = list(number) }
out = [var.a, var.b, var.c, var.d, var.list]`
	inputs := hclfile.Inputs{
		Env:      []string{"NOMAD_VAR_b=env", "NOMAD_VAR_c=env", "NOMAD_VAR_d=env", "NOMAD_VAR_other=x", "a=x"},
		VarFiles: []hclfile.File{{Path: "v", Text: []byte("c = \"file\"\nd = \"file\"")}},
		Vars:     map[string]string{"d": `a "flag"`, "list": "[1, 2]"},
		Strict:   true,
	}
	if got, want := evaluate(text, inputs), `map[out:[default env file a "flag" [1 2]]]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	inputs.Vars["list"] = `["x"]`
	if got := evaluate(text, inputs); !strings.Contains(got, `variable "list" must be of type list(number)`) {
		t.Errorf("got %s", got)
	}
}

func TestRunawayFilesAreRefused(t *testing.T) {
	const deep, long, work = "levels deep", "operators in one expression", "expands past the limit"
	many := func(s string) string { return strings.Repeat(s, 20_000) }
	doubling := func(first, next string) string {
		text := "locals {\nl0 = " + first + "\n"
		for i := range 60 {
			text += fmt.Sprintf("l%d = %s\n", i+1, strings.ReplaceAll(next, "@", fmt.Sprint("local.l", i)))
		}
		return text + "}"
	}
	aliases := "a0: &a0 [x]\\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\\n", i+1, i)
	}
	loop := "dynamic \"b\" {\nfor_each = range(1000)\ncontent {\n"
	for text, want := range map[string]string{
		"a = " + many("("):                                              deep,
		many("a {\n"):                                                   deep,
		"a = " + many(`"${`):                                            deep,
		`a = "` + many("%{if true}") + `"`:                              deep,
		"a " + many("b ") + "{}":                                        deep,
		"a = " + many("!") + "true":                                     long,
		"a = (1" + many("\n+ 1") + ")":                                  long,
		"a = " + many("true ? 1 : ") + "1":                              long,
		"a = b" + many("[*]"):                                           long,
		"a = <<E\n" + many("x $ y\n") + "E":                             "too many lines",
		"a = 1e999999999":                                               "out of range",
		strings.Repeat(" ", hclfile.MaxSize+1):                          "larger than the limit",
		doubling(`"x"`, `"${@}${@}"`):                                   work,
		doubling(`1`, `[@, @]`):                                         work,
		doubling(`2`, `@ * @`):                                          work,
		`a = "1e999999999" % 7`:                                         work,
		`a = format("%d", "1e999999999")`:                               work,
		`a = try(format("%999999999999s", ""), 1)`:                      work,
		`a = indent(99999999999, "\n")`:                                 work,
		`a = setproduct(range(999), range(999), range(999))`:            work,
		`a = replace(format("%99999s", ""), "", format("%99999s", ""))`: work,
		`a = bcrypt("a", 31)`:                                           work,
		`a = yamldecode("` + aliases + `")`:                             work,
		`a = [for a in range(999) : [for b in range(999) : [for c in range(999) : 1 if false]]]`: work,
		strings.Repeat(loop, 3) + strings.Repeat("}\n}\n", 3):                                    work,
	} {
		if got := evaluate(text, hclfile.Inputs{}); !strings.Contains(got, want) {
			t.Errorf("%.60q\ngot  %.200s\nwant %s", text, got, want)
		}
	}
	for _, text := range []string{"a = " + many("["), many("a {"), `{"a":` + many("["), `{"a":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + "}"} {
		if err := hclfile.Decode("f", []byte(text), new(struct{})); !strings.Contains(fmt.Sprint(err), "dep") && !strings.Contains(fmt.Sprint(err), deep) {
			t.Errorf("%.20q: got %v", text, err)
		}
	}
}
