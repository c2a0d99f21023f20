package filter

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

type valueKind uint8

const (
	kindNull valueKind = iota
	// kindFailed is the result of a failed conversion. It spreads to the root, so the message does not match.
	kindFailed
	kindBool // integer is 0 or 1
	kindString
	kindInteger
	kindFloat
)

type value struct {
	kind    valueKind
	text    string
	integer int64
	float   float64
}

var (
	nullValue   = value{kind: kindNull}
	failedValue = value{kind: kindFailed}
	falseValue  = value{kind: kindBool}
	trueValue   = value{kind: kindBool, integer: 1}
)

func stringValue(s string) value { return value{kind: kindString, text: s} }

func truth(b bool) value {
	if b {
		return trueValue
	}
	return falseValue
}

func (v value) isNumber() bool { return v.kind == kindInteger || v.kind == kindFloat }

// as converts a string to the given kind, and an integer to a float. It leaves all else alone.
func (v value) as(kind valueKind) value {
	switch {
	case v.kind == kindInteger && kind == kindFloat:
		return value{kind: kindFloat, float: float64(v.integer)}
	case v.kind != kindString:
	case kind == kindBool:
		return truth(strings.EqualFold(v.text, "true"))
	case kind == kindInteger:
		n, err := strconv.ParseInt(v.text, 10, 64)
		if err != nil {
			return failedValue
		}
		return value{kind: kindInteger, integer: n}
	case kind == kindFloat:
		f, err := strconv.ParseFloat(trim(v.text), 64)
		if err != nil || math.IsNaN(f) {
			return failedValue
		}
		return value{kind: kindFloat, float: f}
	}
	return v
}

// not inverts TRUE and FALSE.
func not(v value) value {
	if v.kind == kindBool {
		return truth(v == falseValue)
	}
	return v
}

// equal follows RocketMQ where that departs from SQL, which is when right is NULL.
func equal(left, right value) value {
	switch {
	case left == failedValue || right == failedValue:
		return failedValue
	case right == nullValue:
		return truth(left == nullValue)
	case left == nullValue:
		return nullValue
	}
	left, right = left.as(right.kind), right.as(left.kind)
	if left == failedValue || right == failedValue {
		return failedValue
	}
	return truth(left == right)
}

// order applies <, <=, > or >=. Two strings are compared as floats.
func order(op operator, left, right value) value {
	switch {
	case left == failedValue || left == nullValue:
		return left
	case right == failedValue || right == nullValue:
		return right
	case left.kind == kindString && right.kind == kindString:
		left, right = left.as(kindFloat), right.as(kindFloat)
	default:
		left, right = left.as(right.kind), right.as(left.kind)
	}
	if left == failedValue || right == failedValue {
		return failedValue
	}
	// Both are of one kind now, and the other kind's field is zero.
	sign := cmp.Or(cmp.Compare(left.integer, right.integer), cmp.Compare(left.float, right.float))
	switch op {
	case opLess:
		return truth(sign < 0)
	case opLessOrEqual:
		return truth(sign <= 0)
	case opGreater:
		return truth(sign > 0)
	default:
		return truth(sign >= 0)
	}
}
