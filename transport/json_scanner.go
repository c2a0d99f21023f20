package transport

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxJSONDepth bounds the nesting of a header, whose own object is level 1.
const maxJSONDepth = 16

// jsonScanner reads JSON without allocating: strings are unescaped in place and
// point into b. Like RocketMQ's parser, it lets a string hold raw control
// characters. The first failure sticks and moves it to the end, which stops every loop.
type jsonScanner struct {
	b   []byte
	pos int
	err error
}

func (s *jsonScanner) fail(problem string) {
	if s.err == nil {
		s.err = badFrame("byte %d of the JSON header: %s", s.pos, problem)
	}
	s.pos = len(s.b)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *jsonScanner) peek() byte {
	for ; s.pos < len(s.b); s.pos++ {
		if c := s.b[s.pos]; c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
			return c
		}
	}
	return 0
}

// accept consumes c if it is the next token.
func (s *jsonScanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

func (s *jsonScanner) expect(c byte) {
	if !s.accept(c) {
		s.fail("expected " + string(rune(c)))
	}
}

// word consumes w if it is the next token.
func (s *jsonScanner) word(w string) bool {
	if s.peek() != w[0] || len(s.b)-s.pos < len(w) || string(s.b[s.pos:s.pos+len(w)]) != w {
		return false
	}
	s.pos += len(w)
	return true
}

// open enters an object or array and reports whether it has an element.
func (s *jsonScanner) open(opening, closing byte) bool {
	s.expect(opening)
	return !s.accept(closing) && s.err == nil
}

// next follows an element and reports whether there is another.
func (s *jsonScanner) next(closing byte) bool {
	if s.accept(',') {
		return true
	}
	s.expect(closing)
	return false
}

func (s *jsonScanner) end() error {
	if s.peek(); s.pos < len(s.b) {
		s.fail("text after the closing brace")
	}
	return s.err
}

func (s *jsonScanner) key() string {
	key := s.string()
	s.expect(':')
	return key
}

// skip passes over any value inside a container at the given depth.
func (s *jsonScanner) skip(depth int) {
	switch c := s.peek(); {
	case c != '{' && c != '[':
		if !s.word("null") {
			s.scalar()
		}
	case depth == maxJSONDepth:
		s.fail("nested more than " + strconv.Itoa(maxJSONDepth) + " deep")
	case c == '{':
		for more := s.open('{', '}'); more; more = s.next('}') {
			s.key()
			s.skip(depth + 1)
		}
	default:
		for more := s.open('[', ']'); more; more = s.next(']') {
			s.skip(depth + 1)
		}
	}
}

// scalar returns a string's content, or the text of a number or boolean.
func (s *jsonScanner) scalar() string {
	switch {
	case s.peek() == '"':
		return s.string()
	case s.word("true"):
		return "true"
	case s.word("false"):
		return "false"
	}
	return s.number()
}

func (s *jsonScanner) int32() int32 {
	n, err := strconv.ParseInt(s.scalar(), 10, 32)
	if err != nil {
		s.fail("expected a 32-bit integer")
	}
	return int32(n)
}

func (s *jsonScanner) number() string {
	start := s.pos
	s.oneOf("-")
	ok := s.oneOf("0") || s.digits()
	if ok && s.oneOf(".") {
		ok = s.digits()
	}
	if ok && s.oneOf("eE") {
		s.oneOf("+-")
		ok = s.digits()
	}
	if !ok {
		s.fail("expected a string, number or boolean")
		return ""
	}
	return frozen(s.b[start:s.pos])
}

// oneOf consumes the very next byte if it is in set.
func (s *jsonScanner) oneOf(set string) bool {
	if s.pos == len(s.b) || strings.IndexByte(set, s.b[s.pos]) < 0 {
		return false
	}
	s.pos++
	return true
}

func (s *jsonScanner) digits() bool {
	start := s.pos
	for s.pos < len(s.b) && s.b[s.pos]-'0' <= 9 {
		s.pos++
	}
	return s.pos > start
}

func (s *jsonScanner) string() string {
	s.expect('"')
	// An escape is longer than what it stands for, so text never overtakes pos.
	text := s.b[s.pos:s.pos]
	for escaped := false; ; escaped = true {
		run := plainRun(s.b[s.pos:])
		if escaped {
			text = append(text, run...)
		} else {
			text = run
		}
		if s.pos += len(run); s.pos == len(s.b) {
			s.fail("unfinished string")
			return ""
		}
		if s.pos++; s.b[s.pos-1] == '"' {
			return frozen(text)
		}
		text = utf8.AppendRune(text, s.escape())
	}
}

// plainRun returns b up to its first quote or backslash.
func plainRun(b []byte) []byte {
	for i, c := range b {
		if c == '"' || c == '\\' {
			return b[:i]
		}
	}
	return b
}

// escape reads what follows a backslash. Half a surrogate pair becomes U+FFFD.
func (s *jsonScanner) escape() rune {
	if r, ok := unicodeEscape(s.b[s.pos-1:]); ok {
		s.pos += 5
		if !utf16.IsSurrogate(r) {
			return r
		}
		low, _ := unicodeEscape(s.b[s.pos:])
		if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
			s.pos += 6
		}
		return r
	}
	const names, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	if !s.oneOf(names) {
		s.fail("unknown escape")
		return 0
	}
	return rune(meanings[strings.IndexByte(names, s.b[s.pos-1])])
}

// unicodeEscape decodes the \uXXXX that b starts with.
func unicodeEscape(b []byte) (r rune, ok bool) {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	for _, c := range b[2:6] {
		switch lower := c | 0x20; {
		case '0' <= c && c <= '9':
			r = r<<4 | rune(c-'0')
		case 'a' <= lower && lower <= 'f':
			r = r<<4 | rune(lower-'a'+10)
		default:
			return 0, false
		}
	}
	return r, true
}
