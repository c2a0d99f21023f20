package transport

// The binary header, big-endian:
//
//	| code: 2 | language: 1 | version: 2 | opaque: 4 | flag: 4 |
//	| remark length: 4 | remark | fields length: 4 | fields |
//
// Each field is | key length: 2 | key | value length: 4 | value |.

import (
	"encoding/binary"
	"math"
)

const (
	binaryFixedBytes  = 13
	maxBinaryKeyBytes = math.MaxInt16
)

func parseBinaryHeader(c *Command, b []byte) error {
	if len(b) < binaryFixedBytes {
		return badFrame("a binary header of %d bytes is too short", len(b))
	}
	c.Code = int(int16(binary.BigEndian.Uint16(b)))
	c.Language = Language(b[2])
	c.Version = int(int16(binary.BigEndian.Uint16(b[3:])))
	c.Opaque = int32(binary.BigEndian.Uint32(b[5:]))
	c.Flag = int32(binary.BigEndian.Uint32(b[9:]))

	remark, rest, ok := cutSized(b[binaryFixedBytes:], 4)
	if !ok {
		return badFrame("the remark runs past the end of the binary header")
	}
	c.Remark = frozen(remark)
	fields, rest, ok := cutSized(rest, 4)
	if !ok || len(rest) > 0 {
		return badFrame("extFields does not end where the binary header does")
	}
	return parseBinaryFields(c, fields)
}

func parseBinaryFields(c *Command, b []byte) error {
	fields := c.Fields[:0]
	for len(b) > 0 {
		key, rest, keyOK := cutSized(b, 2)
		value, rest, valueOK := cutSized(rest, 4)
		if !keyOK || !valueOK || len(key) > maxBinaryKeyBytes {
			return badFrame("field %d of the binary header has an impossible length", len(fields)+1)
		}
		if len(fields) == maxFields {
			return badFrame("the header has more than %d fields", maxFields)
		}
		fields, b = append(fields, Field{frozen(key), frozen(value)}), rest
	}
	c.Fields = fields
	return nil
}

// cutSized splits off a run of bytes that follows its own length, of width 2 or 4.
func cutSized(b []byte, width int) (run, rest []byte, ok bool) {
	if len(b) < width {
		return nil, nil, false
	}
	n := uint64(binary.BigEndian.Uint16(b))
	if width == 4 {
		n = uint64(binary.BigEndian.Uint32(b))
	}
	if b = b[width:]; n > uint64(len(b)) {
		return nil, nil, false
	}
	return b[:n], b[n:], true
}

func appendBinaryHeader(b []byte, c *Command) []byte {
	b = binary.BigEndian.AppendUint16(b, uint16(c.Code))
	b = append(b, byte(c.Language))
	b = binary.BigEndian.AppendUint16(b, uint16(c.Version))
	b = binary.BigEndian.AppendUint32(b, uint32(c.Opaque))
	b = binary.BigEndian.AppendUint32(b, uint32(c.Flag))
	b = binary.BigEndian.AppendUint32(b, uint32(len(c.Remark)))
	b = append(b, c.Remark...)

	b = binary.BigEndian.AppendUint32(b, 0)
	start := len(b)
	for _, f := range c.Fields {
		b = binary.BigEndian.AppendUint16(b, uint16(len(f.Key)))
		b = append(b, f.Key...)
		b = binary.BigEndian.AppendUint32(b, uint32(len(f.Value)))
		b = append(b, f.Value...)
	}
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}
