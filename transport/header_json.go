package transport

import "strconv"

// parseJSONHeader reads one object. It skips unknown keys, takes null for
// "absent", and keeps an unquoted number or boolean in extFields as its text.
func parseJSONHeader(c *Command, header []byte) error {
	s := jsonScanner{b: header}
	for more := s.open('{', '}'); more; more = s.next('}') {
		key := s.key()
		if s.word("null") {
			continue
		}
		switch key {
		case "code":
			c.Code = int(s.int32())
		case "language":
			c.Language = languageNamed(s.scalar())
		case "version":
			c.Version = int(s.int32())
		case "opaque":
			c.Opaque = s.int32()
		case "flag":
			c.Flag = s.int32()
		case "remark":
			c.Remark = s.scalar()
		case "extFields":
			c.Fields = parseJSONFields(&s, c.Fields[:0])
		default:
			s.skip(1)
		}
	}
	return s.end()
}

func parseJSONFields(s *jsonScanner, fields Fields) Fields {
	for more := s.open('{', '}'); more; more = s.next('}') {
		key := s.key()
		switch {
		case s.word("null"):
		case len(fields) == maxFields:
			s.fail("more than " + strconv.Itoa(maxFields) + " fields")
		default:
			fields = append(fields, Field{key, s.scalar()})
		}
	}
	return fields
}

// appendJSONHeader quotes every field's value, as the Go client requires.
func appendJSONHeader(b []byte, c *Command) []byte {
	b = strconv.AppendInt(append(b, `{"code":`...), int64(c.Code), 10)
	b = append(append(b, `,"language":"`...), c.Language.String()...)
	b = strconv.AppendInt(append(b, `","version":`...), int64(c.Version), 10)
	b = strconv.AppendInt(append(b, `,"opaque":`...), int64(c.Opaque), 10)
	b = strconv.AppendInt(append(b, `,"flag":`...), int64(c.Flag), 10)
	if c.Remark != "" {
		b = appendJSONString(append(b, `,"remark":`...), c.Remark)
	}
	b = append(b, `,"extFields":{`...)
	for i, f := range c.Fields {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(appendJSONString(b, f.Key), ':')
		b = appendJSONString(b, f.Value)
	}
	return append(b, "}}"...)
}

// appendJSONString escapes only what JSON demands; other bytes pass unchanged.
func appendJSONString(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	start := 0
	for i := range len(s) {
		switch c := s[i]; {
		case c < ' ':
			b = append(append(b, s[start:i]...), '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
			start = i + 1
		case c == '"' || c == '\\':
			b = append(append(b, s[start:i]...), '\\')
			start = i
		}
	}
	return append(append(b, s[start:]...), '"')
}
