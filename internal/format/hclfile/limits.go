package hclfile

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

const (
	// Each operator is one more level of recursion, in the parser or the evaluator.
	maxOperators = 1000

	// The parser joins the lines of a string by copying all before each. This many
	// bytes of copying is a heredoc of some 15,000 lines of 50 bytes.
	maxJoining = 8 << 30

	// A few lines of loops or locals can ask for terabytes. So every value that
	// evaluation makes, if only on the way to another, is paid for in bytes.
	maxWork   = 64 << 20
	valueCost = 32
	blockCost = 512

	// Printing a number takes time that grows with its exponent, which costs nothing to write.
	maxExponentBits = 1024
)

var errTooMuchWork = fmt.Errorf("the file expands past the limit of %d MiB, or makes a value that is too deep or a number that is too large", maxWork>>20)

var hugeNumber = lazyregexp.New(`[eE][+-]?\d{4}|\d{400}`)

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// checkTokens refuses text that would make the parser recurse too far, or take too long.
func checkTokens(name string, text []byte) error {
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos) // the parser reports mistakes
	type level struct {
		closer hclsyntax.TokenType
		// operators counts those of the open expressions, up to this level.
		operators, outer int
		// text is the size of the string so far, if the level holds one.
		text int64
	}
	open, directives := []level{{}}, 0
	var joining int64
	for i, token := range tokens {
		top := &open[len(open)-1]
		switch token.Type {
		case top.closer:
			open = open[:len(open)-1]
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			top.operators = top.outer
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash,
			hclsyntax.TokenPercent, hclsyntax.TokenQuestion, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenOBrack,
			hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			if token.Type == hclsyntax.TokenLessThan && i > 0 && tokens[i-1].Type == token.Type {
				return posOf(token.Range).Errorf("a heredoc starts with <<NAME at the end of a line; not even a space may follow")
			}
			top.operators++
			if top.operators > maxOperators {
				return posOf(token.Range).Errorf("more than %d operators in one expression", maxOperators)
			}
		case hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc:
			top.text = 0
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
			top.text += int64(len(token.Bytes)) + 16 // each piece is moved too
			joining += top.text
			if joining > maxJoining {
				return posOf(token.Range).Errorf("this string has too many lines; put it in a file of its own, and read that with file()")
			}
		case hclsyntax.TokenNumberLit:
			if hugeNumber.Match(token.Bytes) {
				return posOf(token.Range).Errorf("the number %.20s is out of range; if it is text, put it in quotes", token.Bytes)
			}
		case hclsyntax.TokenTemplateControl:
			directives = max(0, directives+directiveDepth(tokens[i+1:]))
		}
		if closer, ok := closers[token.Type]; ok {
			open = append(open, level{closer: closer, operators: top.operators, outer: top.operators})
		}
		if len(open)+directives > MaxDepth+1 {
			return posOf(token.Range).Errorf("%w", errTooDeep)
		}
	}
	return nil
}

// directiveDepth returns 1 if the tokens after "%{" open a directive, and -1 if they close one.
func directiveDepth(tokens hclsyntax.Tokens) int {
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenNewline && token.Type != hclsyntax.TokenComment {
			return map[string]int{"if": 1, "for": 1, "endif": -1, "endfor": -1}[string(token.Bytes)]
		}
	}
	return 0
}

// spend takes from the budget, and reports whether it was enough.
func (e *evaluation) spend(cost int) bool {
	e.budget = max(-1, e.budget-min(cost, maxWork+1))
	return e.budget >= 0
}

// sizeOf returns the cost of a value. It stops counting once that is past the budget.
func (e *evaluation) sizeOf(v cty.Value, depth int) int {
	size := valueCost
	switch {
	case depth > MaxDepth:
		return maxWork + 1
	case v.IsNull() || !v.IsKnown():
	case v.Type() == cty.String:
		size += len(v.AsString())
	case v.Type() == cty.Number:
		if n := v.AsBigFloat(); n.IsInf() || max(n.MantExp(nil), -n.MantExp(nil)) >= maxExponentBits {
			return maxWork + 1
		}
	case v.CanIterateElements():
		for key, element := range v.Elements() {
			if key.Type() == cty.String && !v.Type().IsSetType() {
				size += len(key.AsString())
			}
			size += e.sizeOf(element, depth+1)
			if size > e.budget {
				break
			}
		}
	}
	return size
}

// sizeAsNumber is sizeOf for a value that may be converted to a number.
func (e *evaluation) sizeAsNumber(v cty.Value) int {
	if v.Type() == cty.String && v.IsKnown() && !v.IsNull() && hugeNumber.MatchString(v.AsString()) {
		if _, err := convert.Convert(v, cty.Number); err == nil {
			return maxWork + 1
		}
	}
	return e.sizeOf(v, 0)
}

// metered is an expression whose value is paid for each time it is evaluated.
type metered struct {
	*hclsyntax.ParenthesesExpr
	e       *evaluation
	numeric bool
}

func (m metered) UnwrapExpression() hcl.Expression { return m.Expression }

func (m metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if m.e.budget >= 0 {
		v, diags := m.Expression.Value(ctx)
		if m.numeric && m.e.spend(m.e.sizeAsNumber(v)) || !m.numeric && m.e.spend(m.e.sizeOf(v, 0)) {
			return v, diags
		}
	}
	// Unknown values end loops and calls at once. The caller sees the budget.
	return cty.DynamicVal, nil
}

// meter makes an expression pay for each value that its parts hand to it.
func (e *evaluation) meter(expr hclsyntax.Expression) {
	var nodes []hclsyntax.Node
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		nodes = append(nodes, node)
		return nil
	})
	wrap := func(numeric bool, parts ...*hclsyntax.Expression) {
		for _, part := range parts {
			if *part != nil {
				*part = metered{&hclsyntax.ParenthesesExpr{Expression: *part, SrcRange: (*part).Range()}, e, numeric}
			}
		}
	}
	wrapAll := func(parts []hclsyntax.Expression) {
		for i := range parts {
			wrap(false, &parts[i])
		}
	}
	for _, node := range nodes {
		switch node := node.(type) {
		case *hclsyntax.ForExpr:
			wrap(false, &node.CollExpr, &node.KeyExpr, &node.ValExpr, &node.CondExpr)
		case *hclsyntax.SplatExpr:
			wrap(false, &node.Source)
		case *hclsyntax.IndexExpr:
			wrap(false, &node.Key)
		case *hclsyntax.ConditionalExpr:
			wrap(false, &node.Condition, &node.TrueResult, &node.FalseResult)
		case *hclsyntax.BinaryOpExpr:
			wrap(node.Op.Type == cty.Number, &node.LHS, &node.RHS)
		case *hclsyntax.TemplateExpr:
			wrapAll(node.Parts)
		case *hclsyntax.TupleConsExpr:
			wrapAll(node.Exprs)
		case *hclsyntax.FunctionCallExpr:
			wrapAll(node.Args)
		case *hclsyntax.ObjectConsExpr:
			for i := range node.Items {
				wrap(false, &node.Items[i].KeyExpr, &node.Items[i].ValueExpr)
			}
		}
	}
}
