package fsm

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// This file turns the text of a scenario into Go values and back. testdata/scenarios/README.md has the syntax.

// scenarioRecordBytes is what a record is padded to, so that CommitLog offsets can be worked out at sight.
const scenarioRecordBytes = 200

type parser struct{ t require.TestingT }

func (p parser) split(text string) []datadriven.CmdArg {
	_, args, err := datadriven.ParseLine("- " + text)
	require.NoError(p.t, err)
	return args
}

// command returns nil if there is none of that name.
func (p parser) command(name string, args []datadriven.CmdArg) Command {
	for _, known := range commandsByKind {
		if command := known.blank(); typeName(command) == name {
			p.setFields(reflect.ValueOf(command).Elem(), args)
			return command
		}
	}
	return nil
}

// setFields gives each bare word to the next field in order, unless it names a bool.
func (p parser) setFields(v reflect.Value, args []datadriven.CmdArg) {
	inOrder := leafFields(v)
	for _, arg := range args {
		switch named := findField(v, arg.Key); {
		case arg.Vals != nil:
			require.True(p.t, named.IsValid(), "%s has no field %q", v.Type(), arg.Key)
			p.set(named, arg.Vals...)
		case named.Kind() == reflect.Bool:
			named.SetBool(true)
		default:
			require.NotEmpty(p.t, inOrder, "%s has no field left for %q", v.Type(), arg.Key)
			p.set(inOrder[0], arg.Key)
			inOrder = inOrder[1:]
		}
	}
}

// leafFields lists a struct's fields, with those of an inner struct in its place.
func leafFields(v reflect.Value) (leaves []reflect.Value) {
	if v.Kind() != reflect.Struct {
		return []reflect.Value{v}
	}
	for _, field := range v.Fields() {
		leaves = append(leaves, leafFields(field)...)
	}
	return leaves
}

// findField returns the outermost field of a name, or the zero Value.
func findField(v reflect.Value, name string) reflect.Value {
	for structs := []reflect.Value{v}; len(structs) > 0; structs = structs[1:] {
		for declared, field := range structs[0].Fields() {
			if strings.EqualFold(declared.Name, name) {
				return field
			}
			if field.Kind() == reflect.Struct {
				structs = append(structs, field)
			}
		}
	}
	return reflect.Value{}
}

// set takes a text for each element of a slice or map, and else just one.
func (p parser) set(v reflect.Value, texts ...string) {
	for _, text := range texts {
		switch {
		case v.Type() == reflect.TypeFor[[]byte]():
			v.SetBytes(append(v.Bytes(), p.encoded(text)...))
		case v.Kind() == reflect.Slice:
			v.Set(reflect.Append(v, p.parse(v.Type().Elem(), text)))
		case v.Kind() == reflect.Map:
			if v.IsNil() {
				v.Set(reflect.MakeMap(v.Type()))
			}
			key, value, _ := strings.Cut(text, " ")
			v.SetMapIndex(p.parse(v.Type().Key(), key), p.parse(v.Type().Elem(), value))
		case v.Kind() == reflect.Struct:
			p.setFields(v, p.split(text))
		case v.Kind() == reflect.String:
			v.SetString(strings.Trim(text, `"`))
		default:
			v.Set(reflect.ValueOf(p.number(text, v.Type() == reflect.TypeFor[time.Duration]())).Convert(v.Type()))
		}
	}
}

func (p parser) parse(t reflect.Type, text string) reflect.Value {
	v := reflect.New(t).Elem()
	p.set(v, text)
	return v
}

// number reads a duration such as 1.5s as milliseconds, unless it is for a time.Duration.
func (p parser) number(text string, forDuration bool) int64 {
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return n
	}
	d, err := time.ParseDuration(text)
	require.NoError(p.t, err)
	if forDuration {
		return int64(d)
	}
	return d.Milliseconds()
}

// encoded returns a command, a record, or for any other text its own bytes.
func (p parser) encoded(text string) []byte {
	first, rest, _ := strings.Cut(text, " ")
	if command := p.command(first, p.split(rest)); command != nil {
		return Encode(command)
	}
	topic, queue, isRecord := strings.Cut(first, "/")
	if !isRecord {
		return []byte(text)
	}
	given := struct {
		Body, Producer string
		Prepared       bool
		Size           int
	}{Size: scenarioRecordBytes}
	p.set(reflect.ValueOf(&given).Elem(), rest)
	m := record.Message{Topic: topic, QueueID: int32(p.number(queue, false)), Body: []byte(given.Body)}
	if given.Prepared {
		m.SysFlag = record.TransactionPrepared
	}
	if given.Producer != "" {
		m.Properties = m.Properties.With(record.PropProducerGroup, given.Producer)
	}
	m.Body = append(m.Body, bytes.Repeat([]byte(" "), given.Size-record.Size(&m))...)
	return record.Append(nil, &m)
}

func typeName(pointerOrValue any) string {
	return reflect.Indirect(reflect.ValueOf(pointerOrValue)).Type().Name()
}

func bodyOf(r record.Record) string { return strings.TrimRight(string(r.Body()), " ") }

// format writes a value as the parser reads it.
func format(v reflect.Value) string {
	var parts []string
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
		return "none"
	case v.Type() == reflect.TypeFor[time.Duration]():
		return time.Duration(v.Int()).String()
	case v.Type() == reflect.TypeFor[[]byte]():
		r := record.Record(v.Bytes())
		return fmt.Sprintf("(%s/%d %s)", r.Topic(), r.QueueID(), bodyOf(r))
	case v.Kind() == reflect.String:
		return cmp.Or(v.String(), `""`)
	case v.Kind() == reflect.Struct:
		return cmp.Or(strings.Join(formatFields(v), " "), "-")
	case v.Kind() == reflect.Map:
		for _, key := range sortedKeys(v) {
			parts = append(parts, format(key)+" "+format(v.MapIndex(key)))
		}
	case v.Kind() == reflect.Slice:
		for _, element := range v.Seq2() {
			parts = append(parts, format(element))
		}
	default:
		return fmt.Sprint(v)
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func formatFields(v reflect.Value) (parts []string) {
	for declared, field := range v.Fields() {
		name := strings.ToLower(declared.Name[:1]) + declared.Name[1:]
		if strings.ToUpper(declared.Name) == declared.Name {
			name = strings.ToLower(name)
		}
		switch {
		case !worthShowing(name, field):
		case field.Kind() == reflect.Bool:
			parts = append(parts, name)
		case field.Kind() == reflect.Struct:
			parts = append(parts, formatFields(field)...)
		case field.Kind() == reflect.Pointer:
			parts = append(parts, name+"=("+format(field)+")")
		default:
			parts = append(parts, name+"="+format(field))
		}
	}
	return parts
}

// worthShowing leaves out hashes, and zeros other than queues and offsets.
func worthShowing(name string, v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Array:
		return false
	case reflect.Map, reflect.Slice:
		return v.Len() > 0
	}
	return !v.IsZero() || v.Kind() == reflect.Struct || name == "queue" ||
		v.Type() == reflect.TypeFor[store.QueueOffset]() || v.Type() == reflect.TypeFor[store.LogOffset]()
}

// formatRows writes a line for each row of nested maps, after its keys, or for each element of a slice.
func formatRows(keys string, v reflect.Value) (rows []string) {
	switch {
	case v.Kind() == reflect.Map:
		for _, key := range sortedKeys(v) {
			rows = append(rows, formatRows(keys+" "+format(key), v.MapIndex(key))...)
		}
	case keys != "":
		rows = append(rows, strings.TrimSpace(keys+": "+format(v)))
	case v.Kind() == reflect.Slice:
		for _, element := range v.Seq2() {
			rows = append(rows, format(element))
		}
	default:
		rows = append(rows, format(v))
	}
	return rows
}

func sortedKeys(m reflect.Value) []reflect.Value {
	return slices.SortedFunc(slices.Values(m.MapKeys()), func(a, b reflect.Value) int { return cmp.Compare(format(a), format(b)) })
}
