package transport

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// javaSend is a send's header in the form that the Java client writes.
const javaSend = `{"code":310,"extFields":{"a":"producers","b":"orders","c":"TBW102","d":"4","e":"3","f":"0",` +
	`"g":"1798224738000","h":"0","i":"KEYS\u0001order-17\u0002UNIQ_KEY\u00017F00000100012A139A5563A1C4D20000\u0002` +
	`WAIT\u0001true\u0002TAGS\u0001TagA\u0002","j":"0","k":"false","m":"false","n":"broker-a"},"flag":0,` +
	`"language":"JAVA","opaque":4711,"serializeTypeCurrentRPC":"JSON","version":479}`

func parseJSON(header string) (c Command, err error) {
	err = parseHeader(&c, JSON, []byte(header))
	return c, err
}

func TestJSONHeadersAsClientsWriteThem(t *testing.T) {
	for header, want := range map[string]Command{
		`{}`: {},
		`{"code":105,"language":"GO","version":317,"opaque":-1,"flag":2,"remark":"","extFields":null}`: {
			Code: 105, Language: LanguageGo, Version: 317, Opaque: -1, Flag: 2},
		"{ \"code\" : 11,\r\n\t\"extFields\":{\"queueId\":3,\"x\":-1.5e+3,\"batch\":false,\"ns\":null},\"language\":\"CPP\"}\n": {
			Code: 11, Language: LanguageCPP, Fields: Fields{{"queueId", "3"}, {"x", "-1.5e+3"}, {"batch", "false"}}},
		`{"code":200050,"language":"COBOL","extra":[{"a":[null,true,1]},"\"}"]}`: {Code: 200050, Language: LanguageOther},
		`{"remark":"\u8BA2\u5355 \ud83d\ude00 \ud83d! \"\\\/\b\f\n\r\t"}`:        {Remark: "订单 😀 \ufffd! \"\\/\b\f\n\r\t"},
		"{\"remark\":\"raw\x01\xff\"}":                                           {Remark: "raw\x01\xff"},
	} {
		got, err := parseJSON(header)
		require.NoError(t, err, header)
		require.Equal(t, want, got, header)
	}
}

func TestMalformedJSONHeaders(t *testing.T) {
	for header, want := range map[string]string{
		``:                                   "byte 0 of the JSON header: expected {",
		`{"code":1,}`:                        `byte 10 of the JSON header: expected "`,
		`{"code":1}x`:                        "text after",
		"{}\x00":                             "text after",
		`{"code":1.5}`:                       "32-bit integer",
		`{"opaque":2147483648}`:              "32-bit integer",
		`{"code":01}`:                        "expected }",
		`{"remark":"x`:                       "unfinished string",
		`{"remark":"\x"}`:                    "unknown escape",
		`{"remark":"\u12"}`:                  "unknown escape",
		`{"extFields":[]}`:                   "expected {",
		`{"extFields":{"a":{}}}`:             "expected a string, number or boolean",
		`{"x":` + strings.Repeat("[", 1<<19): "nested more than 16 deep",
		`{"extFields":{` + strings.Repeat(`"a":1,`, maxFields) + `"a":1}}`: "more than 256 fields",
	} {
		_, err := parseJSON(header)
		require.ErrorIs(t, err, ErrBadFrame)
		require.ErrorContains(t, err, want, "%.40s", header)
	}
}

func TestBinaryLayout(t *testing.T) {
	frame, err := hex.DecodeString("00000024" + "0100001f" + "0136" + "09" + "013d" + "fffffffe" + "00000002" +
		"0000000172" + "00000009" + "000162" + "000000026869" + "ff")
	require.NoError(t, err)
	want := Command{Code: 310, Language: LanguageGo, Version: 317, Opaque: -2, Flag: 2, Remark: "r", Fields: Fields{{"b", "hi"}}, Body: []byte{0xff}}
	require.Equal(t, frame, encode(t, want, Binary))
	got, err := decode(bytes.NewReader(frame))
	require.NoError(t, err)
	require.Equal(t, want, got.Command)

	header := frame[prefixBytes : len(frame)-1]
	for n := range len(header) {
		require.ErrorIs(t, parseHeader(new(Command), Binary, header[:n]), ErrBadFrame, "cut to %d bytes", n)
	}
	require.ErrorContains(t, parseBinaryFields(new(Command), make([]byte, 6*(maxFields+1))), "more than 256 fields")
}

func TestWideCodesAreTruncatedInBinaryHeaders(t *testing.T) {
	got, err := decode(bytes.NewReader(encode(t, Command{Code: 200050}, Binary)))
	require.NoError(t, err)
	require.Equal(t, 3442, got.Code)
}

func TestUnencodableCommandsLeaveTheBufferAlone(t *testing.T) {
	for want, c := range map[string]Command{
		"257 fields":   {Fields: make(Fields, maxFields+1)},
		"field's name": {Fields: Fields{{strings.Repeat("k", 1<<15), ""}}},
		"its header":   {Remark: strings.Repeat("r", maxHeaderBytes)},
	} {
		out, err := appendFrame([]byte("earlier"), &c, Binary, 16<<20)
		require.ErrorContains(t, err, want)
		require.Equal(t, "earlier", string(out))
	}
}

func TestTheLastOfARepeatedFieldCounts(t *testing.T) {
	var f Fields
	f.Add("a", "")
	f.Add("n", "1")
	f.AddInt("n", -2)
	require.Equal(t, "-2", f.Get("n"))
	_, present := f.Lookup("a")
	require.True(t, present)
	_, present = f.Lookup("A")
	require.False(t, present)
}

func TestCommandsSurviveEncoding(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	rapid.Check(t, func(t *rapid.T) {
		want := Command{
			Code:     int(rapid.Int16().Draw(t, "code")),
			Language: Language(rapid.IntRange(0, 13).Draw(t, "language")),
			Version:  int(rapid.Int16().Draw(t, "version")),
			Opaque:   rapid.Int32().Draw(t, "opaque"),
			Flag:     rapid.Int32().Draw(t, "flag"),
			Remark:   text.Draw(t, "remark"),
			Body:     append([]byte(nil), bulkBody[:rapid.IntRange(0, 20_000).Draw(t, "body")]...),
		}
		for range rapid.IntRange(0, 40).Draw(t, "fields") {
			want.Fields.Add(text.Draw(t, "key"), text.Draw(t, "value"))
		}
		for _, encoding := range encodings {
			frame, err := appendFrame(nil, &want, encoding, 16<<20)
			require.NoError(t, err)
			got, err := decode(iotest.OneByteReader(bytes.NewReader(frame)))
			require.NoError(t, err)
			require.Equal(t, want, got.Command)
		}
	})
}

func FuzzFrame(f *testing.F) {
	send, err := parseJSON(javaSend)
	require.NoError(f, err)
	send.Body = []byte("body")
	for _, encoding := range encodings {
		f.Add(encode(f, send, encoding))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		first, err := decode(bytes.NewReader(frame))
		if err != nil {
			return
		}
		second, err := decode(bytes.NewReader(encode(t, first.Command, first.encoding)))
		require.NoError(t, err)
		require.Equal(t, first.Command, second.Command)
	})
}

// FuzzJSONHeader compares the parser, and then the writer, with encoding/json.
func FuzzJSONHeader(f *testing.F) {
	f.Add(javaSend)
	f.Add(`{"code":"7","x":[1.0e-2,{"y":null}],"remark":"\ud83d\ude00\udc00\n","extFields":{"a":true,"b":null,"c":-0}}`)
	f.Fuzz(func(t *testing.T, header string) {
		got, err := parseJSON(header)
		if !json.Valid([]byte(header)) {
			// The one liberty: control characters in strings.
			tamed := strings.Map(func(r rune) rune { return max(r, ' ') }, header)
			require.True(t, err != nil || json.Valid([]byte(tamed)))
			return
		}
		want, ok := referenceParse(header)
		require.Equal(t, ok, err == nil, "error: %v", err)
		if ok && utf8.ValidString(header) { // encoding/json replaces stray bytes, which we keep
			require.Equal(t, want, got)
			rewritten, ok := referenceParse(string(appendJSONHeader(nil, &got)))
			require.True(t, ok)
			require.Equal(t, want, rewritten)
		}
	})
}

// referenceParse applies the header's rules to valid JSON with encoding/json.
func referenceParse(header string) (c Command, ok bool) {
	if depthOf(header) > maxJSONDepth {
		return c, false
	}
	ok = eachMember(json.RawMessage(header), func(key string, raw json.RawMessage) bool {
		text, isScalar := scalarText(raw)
		n, err := strconv.ParseInt(text, 10, 32)
		switch key {
		case "code":
			c.Code = int(n)
		case "version":
			c.Version = int(n)
		case "opaque":
			c.Opaque = int32(n)
		case "flag":
			c.Flag = int32(n)
		case "language":
			c.Language = languageNamed(text)
			return isScalar
		case "remark":
			c.Remark = text
			return isScalar
		case "extFields":
			c.Fields = nil
			return eachMember(raw, func(key string, raw json.RawMessage) bool {
				text, isScalar := scalarText(raw)
				c.Fields.Add(key, text)
				return isScalar && len(c.Fields) <= maxFields
			})
		default:
			return true
		}
		return err == nil
	})
	return c, ok
}

// eachMember visits an object's members that are not null, in order, while visit agrees.
func eachMember(object json.RawMessage, visit func(string, json.RawMessage) bool) bool {
	d := json.NewDecoder(bytes.NewReader(object))
	if first, _ := d.Token(); first != json.Delim('{') {
		return false
	}
	for d.More() {
		key, _ := d.Token()
		var raw json.RawMessage
		if d.Decode(&raw) != nil || (string(raw) != "null" && !visit(key.(string), raw)) {
			return false
		}
	}
	return true
}

func scalarText(raw json.RawMessage) (text string, ok bool) {
	if json.Unmarshal(raw, &text) == nil {
		return text, true
	}
	return string(raw), raw[0] != '{' && raw[0] != '['
}

func depthOf(text string) (deepest int) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	for depth := 0; ; deepest = max(deepest, depth) {
		token, err := d.Token()
		if err != nil {
			return deepest
		}
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
	}
}
