// Package codec is the binary encoding of Raft commands, checkpoints and peer messages.
//
// A type lists its fields once, in a Fields method that serves both directions:
//
//	integer        zig-zag varint
//	bool           one byte, 0 or 1
//	string, bytes  varint length, then the bytes
//	slice, map     varint count, then the elements; a map's in key order
//
// Equal values encode to equal bytes. Nothing is tagged, so the enclosing format carries the version.
// A field that a later version added is coded only if Coder.Added says so.
package codec

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// ErrMalformed reports bytes that are no encoding of the expected type.
var ErrMalformed = errors.New("malformed encoding")

// Value is a type that can be encoded and decoded.
type Value interface {
	// Fields passes each field to c, in the format's order.
	Fields(c *Coder)
}

// Coder writes the fields passed to it, or fills them. After an error it fills nothing more.
type Coder struct {
	buf      []byte
	decoding bool
	err      error
	version  int // of the format
	needed   int // the latest version that added a field in use
}

// firstVersion is the version of a format that names none.
const firstVersion = 1

// Append appends the encoding of v to dst.
func Append(dst []byte, v Value) []byte {
	dst, _ = AppendVersion(dst, v, firstVersion)
	return dst
}

// Decode fills v from the whole of data. Byte slices in v alias data.
func Decode(data []byte, v Value) error {
	c := coders.Get().(*Coder)
	defer c.recycle()
	return c.DecodeVersion(data, v, firstVersion)
}

// coders saves the allocation of a Coder, which escapes through Fields.
var coders = sync.Pool{New: func() any { return new(Coder) }}

func (c *Coder) recycle() {
	*c = Coder{}
	coders.Put(c)
}

// AppendVersion is the method of that name for a caller with no Coder of its own.
func AppendVersion(dst []byte, v Value, version int) (_ []byte, needed int) {
	c := coders.Get().(*Coder)
	defer c.recycle()
	return c.AppendVersion(dst, v, version)
}

// Append is the package's Append for a caller that reuses its Coder.
func (c *Coder) Append(dst []byte, v Value) []byte {
	dst, _ = c.AppendVersion(dst, v, firstVersion)
	return dst
}

// AppendVersion appends v in one version of its format. It also returns the first version that holds
// all of v. If that is the later of the two, fields were left out.
func (c *Coder) AppendVersion(dst []byte, v Value, version int) (_ []byte, needed int) {
	*c = Coder{buf: dst, version: version, needed: firstVersion}
	v.Fields(c)
	return c.buf, c.needed
}

// DecodeVersion is Decode for one version of the format. It leaves fields that were added later alone.
func (c *Coder) DecodeVersion(data []byte, v Value, version int) error {
	*c = Coder{buf: data, decoding: true, version: version}
	v.Fields(c)
	if len(c.buf) > 0 {
		c.Fail("%d bytes follow the last field", len(c.buf))
	}
	return c.err
}

// Decoding reports whether fields are being filled, for a type that must rebuild derived state.
func (c *Coder) Decoding() bool { return c.decoding }

// Added reports whether the format has the fields that version added. inUse says that they hold
// something that an earlier version would lose:
//
//	if c.Added(2, t.Colour != "") {
//		codec.String(c, &t.Colour)
//	}
func (c *Coder) Added(version int, inUse bool) bool {
	if inUse {
		c.needed = max(c.needed, version)
	}
	return c.version >= version
}

// Grow makes room for n more bytes of encoding, so that a large value is copied only once.
func (c *Coder) Grow(n int) {
	if !c.decoding {
		c.buf = slices.Grow(c.buf, n)
	}
}

// Fail ends decoding with ErrMalformed, for a type that finds its fields inconsistent.
func (c *Coder) Fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
	}
	c.buf = nil
}

// Integer is any type that Int codes.
type Integer interface {
	~int | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Int codes an integer.
func Int[T Integer](c *Coder, p *T) {
	if !c.decoding {
		c.buf = binary.AppendVarint(c.buf, int64(*p))
		return
	}
	v, n := binary.Varint(c.buf)
	if n <= 0 || int64(T(v)) != v {
		c.Fail("an integer is cut short or out of range")
		return
	}
	*p, c.buf = T(v), c.buf[n:]
}

// Bool codes a boolean.
func Bool(c *Coder, p *bool) {
	switch {
	case !c.decoding && *p:
		c.buf = append(c.buf, 1)
	case !c.decoding:
		c.buf = append(c.buf, 0)
	case len(c.buf) == 0 || c.buf[0] > 1:
		c.Fail("a boolean is missing, or neither 0 nor 1")
	default:
		*p, c.buf = c.buf[0] == 1, c.buf[1:]
	}
}

// count codes a length. Every element takes at least a byte, so the input's size bounds it.
func (c *Coder) count(n int) int {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(n))
		return n
	}
	v, width := binary.Uvarint(c.buf)
	if width <= 0 || v > uint64(len(c.buf)-width) {
		c.Fail("a length exceeds the bytes that remain")
		return 0
	}
	c.buf = c.buf[width:]
	return int(v)
}

// Bytes codes a byte slice. A decoded one aliases the input.
func Bytes(c *Coder, p *[]byte) {
	n := c.count(len(*p))
	if c.decoding {
		*p, c.buf = c.buf[:n:n], c.buf[n:]
	} else {
		c.buf = append(c.buf, *p...)
	}
}

// Rest codes a byte slice that is the last field, without a length. A decoded one aliases the input.
func Rest(c *Coder, p *[]byte) {
	if c.decoding {
		*p, c.buf = c.buf, nil
	} else {
		c.buf = append(c.buf, *p...)
	}
}

// BytesInPlace encodes as Bytes would the n bytes that build appends, and so saves their copy.
func BytesInPlace(c *Coder, n int, build func(dst []byte) []byte) {
	c.Grow(binary.MaxVarintLen32 + n)
	c.count(n)
	c.buf = build(c.buf)
}

// String codes a string.
func String[T ~string](c *Coder, p *T) {
	n := c.count(len(*p))
	if c.decoding {
		*p, c.buf = T(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *p...)
	}
}

// Struct codes a nested Value, as the element function of Slice or Map.
func Struct[T any, P interface {
	*T
	Value
}](c *Coder, p *T) {
	P(p).Fields(c)
}

// Pointer codes a non-nil pointer to a Value, as the element function of Slice or Map.
func Pointer[T any, P interface {
	*T
	Value
}](c *Coder, p **T) {
	if c.decoding {
		*p = new(T)
	}
	P(*p).Fields(c)
}

// trustedCount is how many elements a count makes room for before they have arrived.
const trustedCount = 256

// Slice codes a slice whose elements take at least one byte each. An empty one decodes as nil.
func Slice[T any](c *Coder, p *[]T, element func(*Coder, *T)) {
	n := c.count(len(*p))
	if c.decoding {
		*p = slices.Grow([]T(nil), min(n, trustedCount))
	}
	for i := 0; i < n && c.err == nil; i++ {
		if c.decoding {
			*p = append(*p, *new(T))
		}
		element(c, &(*p)[i])
	}
}

// Map codes a map. A decoded one is never nil.
func Map[M ~map[K]V, K cmp.Ordered, V any](c *Coder, p *M, key func(*Coder, *K), value func(*Coder, *V)) {
	MapFunc(c, p, cmp.Compare[K], key, value)
}

// MapFunc is Map for keys that compare orders.
func MapFunc[M ~map[K]V, K comparable, V any](c *Coder, p *M, compare func(a, b K) int, key func(*Coder, *K), value func(*Coder, *V)) {
	n := c.count(len(*p))
	if !c.decoding {
		for _, k := range slices.SortedFunc(maps.Keys(*p), compare) {
			v := (*p)[k]
			key(c, &k)
			value(c, &v)
		}
		return
	}
	*p = M{}
	for i := 0; i < n && c.err == nil; i++ {
		var k K
		var v V
		key(c, &k)
		value(c, &v)
		(*p)[k] = v
	}
}
