package filter

// The grammar, loosest binding first:
//
//	or         = and { OR and }
//	and        = equality { AND equality }
//	equality   = comparison { ("=" | "<>") comparison | IS [NOT] NULL }
//	comparison = unary { ("<" | "<=" | ">" | ">=") unary | [NOT] predicate }
//	predicate  = BETWEEN unary AND unary | IN "(" string { "," string } ")"
//	           | (CONTAINS | STARTSWITH | ENDSWITH) string
//	unary      = ("+" | "-" | NOT) unary | string | number | TRUE | FALSE | NULL | name | "(" or ")"

import (
	"slices"
	"strconv"
	"strings"
)

const (
	maxDepth     = 64   // of parentheses and prefix operators
	maxOperators = 2048 // bounds the work for each message, and the height of the tree
	maxListItems = 4096 // in one IN list
)

var operators = map[string]operator{
	"<": opLess, "<=": opLessOrEqual, ">": opGreater, ">=": opGreaterOrEqual,
	"CONTAINS": opContains, "STARTSWITH": opStartsWith, "ENDSWITH": opEndsWith,
}

// parser never returns a nil node: after a failure it builds a tree that is thrown away.
type parser struct {
	lexer
	slots            map[string]int
	depth, operators int
}

func parseSQL(source string) (*selector, error) {
	p := parser{lexer: lexer{source: source}, slots: make(map[string]int)}
	p.advance()
	root := p.or()
	if p.token.kind != tokenEnd {
		p.unexpected("an operator or the end")
	}
	if root = p.condition(root); p.err != nil {
		return nil, p.err
	}
	return &selector{root, p.slots}, nil
}

// apply makes an operator's node, which starts where its first operand does.
func (p *parser) apply(op operator, operands ...*node) *node {
	if p.operators++; p.operators > maxOperators {
		p.failAt(operands[len(operands)-1].at, "more than %d operators", maxOperators)
	}
	return &node{op: op, at: operands[0].at, operands: operands}
}

func (p *parser) or() *node {
	n := p.and()
	for p.accept("OR") {
		n = p.apply(opOr, p.condition(n), p.condition(p.and()))
	}
	return n
}

func (p *parser) and() *node {
	n := p.equality()
	for p.accept("AND") {
		n = p.apply(opAnd, p.condition(n), p.condition(p.equality()))
	}
	return n
}

func (p *parser) equality() *node {
	n := p.comparison()
	for p.is("=", "<>", "IS") {
		var negated bool
		if symbol := p.advance().text; symbol == "IS" {
			negated = p.accept("NOT")
			p.expect("NULL")
			n = p.apply(opIsNull, n)
		} else {
			negated = symbol == "<>"
			n = p.apply(opEqual, p.notNull(n), p.notNull(p.comparison()))
		}
		n.negated = negated
	}
	return n
}

func (p *parser) comparison() *node {
	n := p.unary()
	for {
		switch {
		case p.is("<", "<=", ">", ">="):
			op := operators[p.advance().text]
			n = p.apply(op, p.numeric(n), p.numeric(p.unary()))
		case p.is("NOT", "BETWEEN", "IN", "CONTAINS", "STARTSWITH", "ENDSWITH"):
			n = p.predicate(n)
		default:
			return n
		}
	}
}

func (p *parser) predicate(subject *node) *node {
	negated := p.accept("NOT")
	n := subject
	switch {
	case p.accept("BETWEEN"):
		n = p.between(subject, negated)
	case p.accept("IN"):
		if subject.op != opProperty {
			p.failAt(subject.at, "IN must follow a property name")
		}
		n = p.apply(opIn, subject)
		n.list = p.list()
	case p.is("CONTAINS", "STARTSWITH", "ENDSWITH"):
		n = p.apply(operators[p.advance().text], subject)
		n.literal = stringValue(p.string())
	default:
		p.unexpected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")
	}
	n.negated = negated
	return n
}

func (p *parser) between(subject *node, negated bool) *node {
	p.numeric(subject)
	low := p.numeric(p.unary())
	p.expect("AND")
	high := p.numeric(p.unary())
	if !negated && low.op == opLiteral && high.op == opLiteral && order(opGreater, low.literal, high.literal) == trueValue {
		p.failAt(low.at, "the bounds of BETWEEN are reversed; put the lower first")
	}
	return p.apply(opBetween, subject, low, high)
}

func (p *parser) list() []string {
	p.expect("(")
	items := []string{p.string()}
	for p.accept(",") {
		if len(items) == maxListItems {
			p.failAt(p.token.at, "more than %d strings in one list", maxListItems)
		}
		items = append(items, p.string())
	}
	p.expect(")")
	slices.Sort(items)
	return items
}

func (p *parser) string() string {
	if p.token.kind != tokenString {
		p.unexpected("a string in single quotes")
	}
	return p.advance().text
}

func (p *parser) unary() *node {
	if !p.is("+", "-", "NOT", "(") {
		return p.primary()
	}
	prefix := p.advance()
	if p.depth++; p.depth > maxDepth {
		p.failAt(prefix.at, "nested more than %d deep", maxDepth)
	}
	var n *node
	switch prefix.text {
	case "+":
		n = p.unary()
	case "-":
		n = p.negative(p.unary())
	case "NOT":
		n = p.apply(opNot, p.condition(p.unary()))
	default:
		n = p.or()
		p.expect(")")
	}
	p.depth--
	n.at = prefix.at
	return n
}

func (p *parser) negative(n *node) *node {
	if n.op != opLiteral || !n.literal.isNumber() {
		return p.apply(opMinus, n)
	}
	n.literal.integer, n.literal.float = -n.literal.integer, -n.literal.float
	return n
}

func (p *parser) primary() *node {
	n := &node{op: opLiteral, at: p.token.at}
	switch {
	case p.token.kind == tokenName:
		n.op, n.slot = opProperty, p.slot(p.advance().text)
	case p.token.kind == tokenString:
		n.literal = stringValue(p.advance().text)
	case p.token.kind == tokenNumber:
		n.literal = p.number(p.advance())
	case p.is("TRUE", "FALSE"):
		n.literal = truth(p.advance().text == "TRUE")
	case !p.accept("NULL"):
		p.unexpected("a property name or a value")
	}
	return n
}

func (p *parser) slot(name string) int {
	if _, known := p.slots[name]; !known {
		p.slots[name] = len(p.slots)
	}
	return p.slots[name]
}

func (p *parser) number(t token) (v value) {
	var err error
	if strings.ContainsAny(t.text, ".eE") {
		v.kind = kindFloat
		v.float, err = strconv.ParseFloat(t.text, 64)
	} else {
		v.kind = kindInteger
		v.integer, err = strconv.ParseInt(strings.TrimRight(t.text, "lL"), 10, 64)
	}
	if err != nil {
		p.failAt(t.at, "the number %s does not fit in 64 bits", t)
	}
	return v
}

// condition checks an operand of AND, OR or NOT, or the whole filter.
func (p *parser) condition(n *node) *node {
	if !n.isCondition() && n.op != opProperty && !n.isNull() {
		p.failAt(n.at, "expected a condition, such as a = 'x', but found only a value")
	}
	return n
}

// numeric checks an operand of <, <=, >, >= or BETWEEN.
func (p *parser) numeric(n *node) *node {
	if n.isCondition() || (n.op == opLiteral && !n.literal.isNumber()) {
		advice := ""
		if n.op == opNot {
			advice = "; NOT binds tightly, so write NOT (a > 1)"
		}
		p.failAt(n.at, "only numbers and properties can be put in order%s", advice)
	}
	return n
}

// notNull checks an operand of = or <>.
func (p *parser) notNull(n *node) *node {
	if n.isNull() {
		p.failAt(n.at, "NULL cannot be compared; write IS NULL or IS NOT NULL")
	}
	return n
}
