package filter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenSymbol           // punctuation, or a keyword in upper case
	tokenName
	tokenString // its text has no quotes or escapes
	tokenNumber
)

type token struct {
	kind tokenKind
	text string
	at   int // byte offset in the source
}

func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end"
	case tokenString:
		return fmt.Sprintf("the string %.40q", t.text)
	default:
		return fmt.Sprintf("%.40q", t.text)
	}
}

var (
	blankPattern  = regexp.MustCompile(`^(?:[ \t\n\r\f]|--[^\n\r]*|/\*(?s:.*?)\*/)*`)
	namePattern   = regexp.MustCompile(`^[A-Za-z_$][A-Za-z0-9_$]*`)
	stringPattern = regexp.MustCompile(`^'(?:[^']|'')*'`)
	numberPattern = regexp.MustCompile(`^(?:\d+[lL]|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)`)
	symbolPattern = regexp.MustCompile(`^(?:<>|<=|>=|[=<>(),+-])`)

	keywords = []string{"AND", "BETWEEN", "CONTAINS", "ENDSWITH", "FALSE", "IN", "IS", "NOT", "NULL", "OR", "STARTSWITH", "TRUE"}
)

// mistakes explains what people write out of habit from other languages. The first match counts.
var mistakes = []struct{ prefix, advice string }{
	{"'", "the string has no closing quote"},
	{"/*", "the comment has no closing */"},
	{`"`, "strings take single quotes"},
	{"!=", "write <> instead of !="},
	{"==", "write = instead of =="},
	{"&&", "write AND instead of &&"},
	{"||", "write OR instead of ||"},
	{"*", "there is no arithmetic or wildcard; TRUE matches every message"},
}

// lexer holds the current token. The first failure sticks and makes every later token tokenEnd.
type lexer struct {
	source string
	next   int // offset after the current token
	token  token
	err    error
}

// failAt records a problem at a byte offset, which it reports in characters from 1.
func (l *lexer) failAt(at int, format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf("SQL92 filter, character %d: %s", utf8.RuneCountInString(l.source[:at])+1, fmt.Sprintf(format, args...))
	}
	l.next = len(l.source)
	l.token = token{at: l.next}
}

// advance returns the current token and reads the next.
func (l *lexer) advance() token {
	current := l.token
	at := l.next + len(blankPattern.FindString(l.source[l.next:]))
	rest := l.source[at:]
	kind, text, size := scan(rest)
	l.token, l.next = token{kind, text, at}, at+size
	if size == 0 && rest != "" {
		l.failAt(at, "%s", explain(rest))
	}
	return current
}

// scan reads the token that s starts with. Its size is 0 if there is none.
func scan(s string) (kind tokenKind, text string, size int) {
	if name := namePattern.FindString(s); name != "" {
		if upper := strings.ToUpper(name); slices.Contains(keywords, upper) {
			return tokenSymbol, upper, len(name)
		}
		return tokenName, name, len(name)
	}
	if quoted := stringPattern.FindString(s); quoted != "" {
		return tokenString, strings.ReplaceAll(quoted[1:len(quoted)-1], "''", "'"), len(quoted)
	}
	if number := numberPattern.FindString(s); number != "" {
		return tokenNumber, number, len(number)
	}
	if symbol := symbolPattern.FindString(s); symbol != "" && !strings.HasPrefix(s, "==") {
		return tokenSymbol, symbol, len(symbol)
	}
	return tokenEnd, "", 0
}

func explain(rest string) string {
	for _, m := range mistakes {
		if strings.HasPrefix(rest, m.prefix) {
			return m.advice
		}
	}
	r, _ := utf8.DecodeRuneInString(rest)
	return fmt.Sprintf("unexpected character %q", r)
}

// is reports whether the current token is one of the symbols.
func (l *lexer) is(symbols ...string) bool {
	return l.token.kind == tokenSymbol && slices.Contains(symbols, l.token.text)
}

func (l *lexer) accept(symbol string) bool {
	if !l.is(symbol) {
		return false
	}
	l.advance()
	return true
}

func (l *lexer) expect(symbol string) {
	if !l.accept(symbol) {
		l.unexpected(symbol)
	}
}

func (l *lexer) unexpected(wanted string) {
	if l.token.kind == tokenName && strings.EqualFold(l.token.text, "LIKE") {
		l.failAt(l.token.at, "there is no LIKE; use CONTAINS, STARTSWITH or ENDSWITH")
	}
	l.failAt(l.token.at, "expected %s but found %s", wanted, l.token)
}
