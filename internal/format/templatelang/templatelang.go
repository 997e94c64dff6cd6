// Package templatelang names the functions of the template language, so that a job's templates
// can be checked when it is submitted. Package client/template implements them.
package templatelang

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"

	"github.com/Masterminds/sprig/v3"
)

// maxActions keeps the parser, which recurses, within its stack.
const maxActions = 100_000

// own are consul-template's functions that work here.
var own = strings.Fields(`
	nomadService nomadServices nomadVar nomadVarExists nomadVarList nomadVarListSafe
	datacenters key keyExists keyOrDefault ls node nodes safeLs safeTree service services tree secret secrets pkiCert
	caLeaf caRoots connect
	env envOrDefault mustEnv file sockaddr timestamp executeTemplate loop scratch
	add subtract multiply divide modulo minimum maximum
	base64Decode base64Encode base64URLDecode base64URLEncode hmacSHA256Hex md5sum sha256Hex
	byKey byMeta byTag explode explodeMap mergeMap mergeMapWithOverride
	contains containsAll containsAny containsNone containsNotAll in
	indent join regexMatch regexReplaceAll replaceAll split splitToMap toLower toTitle toUpper
	trim trimPrefix trimSpace trimSuffix
	parseBool parseFloat parseInt parseJSON parseUint parseYAML
	toJSON toJSONPretty toTOML toUnescapedJSON toUnescapedJSONPretty toYAML spew_sdump spew_sprintf`)

// Refused has the rest of consul-template's functions, with the reason why a call of each fails.
var Refused = map[string]string{
	"plugin": outsideTheTask, "writeToFile": outsideTheTask,
	"partitions": notSupported, "peerings": notSupported, "exportedServices": notSupported, "importedServices": notSupported,
	"spew_dump":   "would write to the agent's log; use spew_sdump",
	"spew_printf": "would write to the agent's log; use spew_sprintf",
}

const (
	outsideTheTask = "would act outside the task"
	notSupported   = "is not supported"
)

// Functions lists what a template may name, refused functions too, beside text/template's own.
func Functions() []string {
	names := slices.Concat(own, slices.Collect(maps.Keys(Refused)))
	for name := range sprig.TxtFuncMap() {
		names = append(names, "sprig_"+name)
	}
	slices.Sort(names)
	return names
}

// declarations lets a template be parsed where it will not be executed.
var declarations = sync.OnceValue(func() template.FuncMap {
	funcs := template.FuncMap{}
	for _, name := range Functions() {
		funcs[name] = fmt.Sprint
	}
	return funcs
})

// CheckSize refuses a text that is not safe to parse. An empty delimiter is the default one.
func CheckSize(text, leftDelimiter string) error {
	if leftDelimiter == "" {
		leftDelimiter = "{{"
	}
	if strings.Count(text, leftDelimiter) > maxActions {
		return fmt.Errorf("it has more than %d actions", maxActions)
	}
	return nil
}

// Check parses a template, and returns the refused functions that it names. Those fail only a
// rendering that calls them, while a function that does not exist fails every one.
func Check(text, leftDelimiter, rightDelimiter string) (refused []string, _ error) {
	if err := CheckSize(text, leftDelimiter); err != nil {
		return nil, err
	}
	parsed, err := template.New("data").Delims(leftDelimiter, rightDelimiter).Funcs(declarations()).Parse(text)
	if err != nil {
		return nil, err
	}
	var pending []parse.Node
	for _, defined := range parsed.Templates() {
		pending = append(pending, defined.Root)
	}
	for len(pending) > 0 {
		node := pending[len(pending)-1]
		pending = appendChildren(pending[:len(pending)-1], node)
		if call, ok := node.(*parse.IdentifierNode); ok && Refused[call.Ident] != "" && !slices.Contains(refused, call.Ident) {
			refused = append(refused, call.Ident)
		}
	}
	slices.Sort(refused)
	return refused, nil
}

func appendChildren(nodes []parse.Node, parent parse.Node) []parse.Node {
	switch n := parent.(type) {
	case *parse.ListNode:
		if n != nil {
			return append(nodes, n.Nodes...)
		}
	case *parse.PipeNode:
		for i := 0; n != nil && i < len(n.Cmds); i++ {
			nodes = append(nodes, n.Cmds[i].Args...)
		}
	case *parse.ActionNode:
		return append(nodes, n.Pipe)
	case *parse.TemplateNode:
		return append(nodes, n.Pipe)
	case *parse.ChainNode:
		return append(nodes, n.Node)
	case *parse.IfNode:
		return append(nodes, n.Pipe, n.List, n.ElseList)
	case *parse.WithNode:
		return append(nodes, n.Pipe, n.List, n.ElseList)
	case *parse.RangeNode:
		return append(nodes, n.Pipe, n.List, n.ElseList)
	}
	return nodes
}
