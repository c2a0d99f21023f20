package transport

// A frame, big-endian:
//
//	| length: 4 | encoding: 1 | header length: 3 | header | body |
//
// The length counts everything after itself.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"
)

const (
	prefixBytes = 8
	// maxHeaderBytes leaves room for properties far over their limit of 32 KiB,
	// even escaped sixfold, so that the broker can refuse those by name.
	maxHeaderBytes = 1 << 20
	maxFields      = 256
)

// ErrBadFrame is wrapped by the error for a frame that is malformed or over a limit.
var ErrBadFrame = errors.New("bad Remoting frame")

func badFrame(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadFrame, fmt.Sprintf(format, args...))
}

// frameLength checks a frame's first four bytes.
func frameLength(b [4]byte, limit int) (int, error) {
	length := int64(binary.BigEndian.Uint32(b[:]))
	switch {
	case length < 4:
		return 0, badFrame("a length of %d bytes leaves no room for a header", length)
	case length <= int64(limit):
		return int(length), nil
	}
	if hint := otherProtocol(b); hint != "" {
		return 0, badFrame("%s", hint)
	}
	return 0, badFrame("its %d bytes are over the limit of %d", length, limit)
}

// otherProtocol explains the opening bytes of protocols that reach a broker's port by mistake.
func otherProtocol(b [4]byte) string {
	if b[0] == 0x16 && b[1] == 0x03 {
		return "this is a TLS handshake; turn TLS off in the client, or give this node a certificate"
	}
	switch string(b[:]) {
	case "PRI ":
		return "this is gRPC or HTTP/2; use a Remoting client, not RocketMQ 5's gRPC client"
	case "GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI", "PATC", "CONN", "HTTP":
		return "this is HTTP; check the port number"
	case "PROX", "\r\n\r\n":
		return "this is a PROXY protocol header; turn it off in the load balancer"
	}
	return ""
}

// headerLength checks the second four bytes of a frame of the given length.
func headerLength(b [4]byte, length int) (Encoding, int, error) {
	encoding, n := Encoding(b[0]), int(binary.BigEndian.Uint32(b[:])&0xffffff)
	switch {
	case encoding != JSON && encoding != Binary:
		return 0, 0, badFrame("header encoding %d is neither JSON (0) nor binary (1)", encoding)
	case n > length-4:
		return 0, 0, badFrame("a header of %d bytes does not fit in a frame of %d", n, length)
	case n > maxHeaderBytes:
		return 0, 0, badFrame("its header of %d bytes is over the limit of %d", n, maxHeaderBytes)
	}
	return encoding, n, nil
}

// parseHeader fills all of c but Body, reusing the memory of its Fields. It takes header over: it may rewrite
// it, c's strings point into it, and nobody may change it afterwards.
func parseHeader(c *Command, encoding Encoding, header []byte) error {
	if encoding == Binary {
		return parseBinaryHeader(c, header)
	}
	return parseJSONHeader(c, header)
}

// usualFields sizes the space in which fields are gathered; a signed send has about 17.
const usualFields = 24

// keepFields copies gathered fields to the heap in one allocation.
func keepFields(gathered Fields) Fields {
	if len(gathered) == 0 {
		return nil
	}
	kept := make(Fields, len(gathered))
	copy(kept, gathered)
	return kept
}

// frozen returns b as a string without copying. b must never change again.
func frozen(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// appendFrame encodes c. After an error it returns dst as it was.
func appendFrame(dst []byte, c *Command, encoding Encoding, limit int) ([]byte, error) {
	if len(c.Fields) > maxFields {
		return dst, badFrame("its %d fields are over the limit of %d", len(c.Fields), maxFields)
	}
	out := append(dst, make([]byte, prefixBytes)...)
	if encoding == Binary {
		if slices.ContainsFunc(c.Fields, func(f Field) bool { return len(f.Key) > maxBinaryKeyBytes }) {
			return dst, badFrame("a field's name is over the limit of %d bytes", maxBinaryKeyBytes)
		}
		out = appendBinaryHeader(out, c)
	} else {
		out = appendJSONHeader(out, c)
	}
	header := len(out) - len(dst) - prefixBytes
	length := 4 + header + len(c.Body)
	switch {
	case header > maxHeaderBytes:
		return dst, badFrame("its header of %d bytes is over the limit of %d", header, maxHeaderBytes)
	case length > limit:
		return dst, badFrame("its %d bytes are over the limit of %d", length, limit)
	}
	binary.BigEndian.PutUint32(out[len(dst):], uint32(length))
	binary.BigEndian.PutUint32(out[len(dst)+4:], uint32(encoding)<<24|uint32(header))
	return append(out, c.Body...), nil
}
