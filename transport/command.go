// Package transport speaks RocketMQ's Remoting protocol: frames, both header
// encodings, and connections on which either end may send requests. It knows
// nothing of what a request means. docs/protocol.md describes its limits.
package transport

import "strconv"

// Version is the MQVersion ordinal (5.3.3) sent in every command that sets none.
const Version = 479

// Bits of Command.Flag.
const (
	flagResponse = 1
	flagOneWay   = 2
)

// Command is a request or a response.
//
// The strings of a received Command share one allocation, its header: clone
// any that is kept for long. Body is an allocation of its own.
type Command struct {
	// Code is a request or response code. The binary header keeps only its low 16 bits.
	Code     int
	Language Language
	Version  int
	Opaque   int32
	Flag     int32
	Remark   string
	Fields   Fields
	Body     []byte
}

// OneWay reports whether the sender expects no response.
func (c *Command) OneWay() bool { return c.Flag&flagOneWay != 0 }

func (c *Command) isResponse() bool { return c.Flag&flagResponse != 0 }

// Field is one entry of a header's extFields.
type Field struct{ Key, Value string }

// Fields holds extFields in wire order. Of a repeated key the last value counts.
type Fields []Field

// Get returns the value of key, or "" if there is none.
func (f Fields) Get(key string) string {
	value, _ := f.Lookup(key)
	return value
}

// Lookup returns the value of key and whether it is present.
func (f Fields) Lookup(key string) (string, bool) {
	for i := len(f) - 1; i >= 0; i-- {
		if f[i].Key == key {
			return f[i].Value, true
		}
	}
	return "", false
}

// Add appends a field.
func (f *Fields) Add(key, value string) { *f = append(*f, Field{key, value}) }

// AddInt appends a field that holds a decimal number.
func (f *Fields) AddInt(key string, v int64) { f.Add(key, strconv.FormatInt(v, 10)) }

// Encoding is the form of a frame's header.
type Encoding uint8

// The header encodings, with their wire values.
const (
	JSON   Encoding = 0
	Binary Encoding = 1
)

// Language names the sender's implementation.
type Language uint8

// The wire values of the languages that need telling apart.
const (
	LanguageJava  Language = 0
	LanguageCPP   Language = 1
	LanguageOther Language = 7
	LanguageGo    Language = 9
)

// languageNames are by wire value.
var languageNames = [...]string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY",
	"OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS",
}

// String returns the name used on the wire, which is OTHER for an unknown language.
func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = LanguageOther
	}
	return languageNames[l]
}

func languageNamed(name string) Language {
	for l, known := range languageNames {
		if name == known {
			return Language(l)
		}
	}
	return LanguageOther
}
