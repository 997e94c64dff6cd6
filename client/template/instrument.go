package template

import (
	"slices"
	"text/template"
	"text/template/parse"
)

// instrument rewrites a parsed template so that its loops, calls and output answer to the
// budget. text/template offers no other way to stop a rendering.
func (b *budget) instrument(t *template.Template, funcs template.FuncMap) error {
	// These are added after parsing, so that a template cannot name them.
	r := rewriter{budget: b, funcs: funcs, metered: template.FuncMap{
		"_step": b.step, "_enter": b.enter, "_leave": b.leave, "_printable": printable,
	}}
	for _, defined := range t.Templates() {
		r.visit(defined.Root, 0)
		defined.Root.Nodes = slices.Concat(action("_enter"), defined.Root.Nodes, action("_leave"))
	}
	t.Funcs(r.metered)
	return r.err
}

type rewriter struct {
	budget         *budget
	funcs, metered template.FuncMap
	err            error
}

func (r *rewriter) visit(node parse.Node, depth int) {
	if depth > maxNesting {
		r.err = errTooDeep
		return
	}
	switch n := node.(type) {
	case *parse.ListNode:
		for i := 0; n != nil && i < len(n.Nodes); i++ {
			r.visit(n.Nodes[i], depth)
		}
	case *parse.IfNode:
		r.visitBranch(&n.BranchNode, depth)
	case *parse.WithNode:
		r.visitBranch(&n.BranchNode, depth)
	case *parse.RangeNode:
		r.visitBranch(&n.BranchNode, depth)
		n.List.Nodes = append(action("_step"), n.List.Nodes...)
	case *parse.TemplateNode:
		r.visit(n.Pipe, depth)
	case *parse.ChainNode:
		r.visit(n.Node, depth)
	case *parse.ActionNode:
		r.visit(n.Pipe, depth)
		if len(n.Pipe.Decl) == 0 {
			n.Pipe.Cmds = append(n.Pipe.Cmds, command("_printable"))
		}
	case *parse.PipeNode:
		if n != nil {
			r.visitPipe(n, depth)
		}
	case *parse.IdentifierNode:
		// The scratch pad is the same value each time, and is weighed wherever it is passed.
		if f := r.funcs[n.Ident]; f != nil && r.metered[n.Ident] == nil && n.Ident != "scratch" {
			r.metered[n.Ident] = widened(r.budget.meter(n.Ident, f))
		}
	}
}

func (r *rewriter) visitBranch(n *parse.BranchNode, depth int) {
	r.visit(n.Pipe, depth+1)
	r.visit(n.List, depth+1)
	r.visit(n.ElseList, depth+1)
}

func (r *rewriter) visitPipe(n *parse.PipeNode, depth int) {
	var commands []*parse.CommandNode
	for _, c := range n.Cmds {
		for _, arg := range c.Args {
			r.visit(arg, depth+1)
		}
		// These two print what they cannot compare.
		if name, ok := c.Args[0].(*parse.IdentifierNode); ok && (name.Ident == "eq" || name.Ident == "ne") {
			for i, arg := range c.Args[1:] {
				if !slices.Contains([]parse.NodeType{parse.NodeNil, parse.NodeString, parse.NodeNumber, parse.NodeBool}, arg.Type()) {
					c.Args[i+1] = pipe(command("_printable", arg))
				}
			}
			if len(commands) > 0 {
				commands = append(commands, command("_printable"))
			}
		}
		commands = append(commands, c)
	}
	n.Cmds = commands
}

func command(name string, args ...parse.Node) *parse.CommandNode {
	return &parse.CommandNode{NodeType: parse.NodeCommand, Args: append([]parse.Node{parse.NewIdentifier(name)}, args...)}
}

func pipe(c *parse.CommandNode) *parse.PipeNode {
	return &parse.PipeNode{NodeType: parse.NodePipe, Cmds: []*parse.CommandNode{c}}
}

func action(name string) []parse.Node {
	return []parse.Node{&parse.ActionNode{NodeType: parse.NodeAction, Pipe: pipe(command(name))}}
}
