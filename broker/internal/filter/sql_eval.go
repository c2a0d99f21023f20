package filter

import (
	"slices"
	"strings"

	"github.com/raftmq/raftmq/internal/record"
)

type operator uint8

const (
	opLiteral operator = iota
	opProperty
	opMinus // of something that is not a number

	// The rest are conditions: they give TRUE, FALSE or NULL.
	opOr
	opAnd
	opNot
	opIsNull
	opEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opBetween
	opIn
	opContains
	opStartsWith
	opEndsWith
)

type node struct {
	op       operator
	negated  bool // the NOT of IS NOT NULL, NOT IN and the like, and the difference between <> and =
	at       int  // byte offset in the source
	operands []*node
	literal  value    // opLiteral, and the substring operators' argument
	slot     int      // opProperty
	list     []string // opIn, sorted
}

func (n *node) isCondition() bool {
	return n.op >= opOr || (n.op == opLiteral && n.literal.kind == kindBool)
}

func (n *node) isNull() bool { return n.op == opLiteral && n.literal == nullValue }

// selector is a compiled SQL92 filter.
type selector struct {
	root  *node
	slots map[string]int // numbers the property names that it reads
}

// row holds a message's properties by slot. A missing one is "", since clients drop empty values.
type row []string

// match reads the properties once, however often the filter names them.
func (s *selector) match(properties record.Properties) bool {
	var few [16]string
	r := row(few[:])
	if len(s.slots) > len(few) {
		r = make(row, len(s.slots))
	}
	for name, text := range properties.All() {
		if slot, used := s.slots[name]; used {
			r[slot] = text
		}
	}
	return r.test(s.root) == trueValue
}

// test evaluates n as a condition. A bare property is not a boolean, so it is FALSE if present.
func (r row) test(n *node) value {
	v := r.eval(n)
	if v.kind == kindString {
		return falseValue
	}
	return v
}

func (r row) eval(n *node) value {
	switch n.op {
	case opLiteral:
		return n.literal
	case opProperty:
		if r[n.slot] == "" {
			return nullValue
		}
		return stringValue(r[n.slot])
	case opOr, opAnd:
		decisive := truth(n.op == opOr)
		left := r.test(n.operands[0])
		if left == decisive || left == failedValue {
			return left
		}
		return join(left, r.test(n.operands[1]), decisive)
	case opNot:
		return not(r.test(n.operands[0]))
	}
	subject := r.eval(n.operands[0])
	if subject == failedValue {
		return failedValue
	}
	return r.apply(n, subject)
}

// join finishes an OR, for which TRUE is decisive, or an AND, whose left side did not decide it.
func join(left, right, decisive value) value {
	if right == not(decisive) {
		return left
	}
	return right
}

// apply evaluates an operator whose first operand is subject.
func (r row) apply(n *node, subject value) value {
	var result value
	switch n.op {
	case opMinus:
		return nullValue
	case opIsNull:
		result = truth(subject == nullValue)
	case opEqual:
		result = equal(subject, r.eval(n.operands[1]))
	case opBetween:
		result = order(opGreaterOrEqual, subject, r.eval(n.operands[1]))
		if result != falseValue && result != failedValue {
			result = join(result, order(opLessOrEqual, subject, r.eval(n.operands[2])), falseValue)
		}
	case opIn:
		if subject != nullValue {
			_, found := slices.BinarySearch(n.list, subject.text)
			result = truth(found)
		}
	case opContains, opStartsWith, opEndsWith:
		// As in RocketMQ, these cases are FALSE with or without NOT.
		if subject.kind != kindString || n.literal.text == "" {
			return falseValue
		}
		result = truth(hasPart(n.op, subject.text, n.literal.text))
	default:
		result = order(n.op, subject, r.eval(n.operands[1]))
	}
	if n.negated {
		return not(result)
	}
	return result
}

func hasPart(op operator, s, part string) bool {
	switch op {
	case opStartsWith:
		return strings.HasPrefix(s, part)
	case opEndsWith:
		return strings.HasSuffix(s, part)
	default:
		return strings.Contains(s, part)
	}
}
