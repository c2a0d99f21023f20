package record

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net/netip"
)

var errOffsetID = errors.New("an offset message id is 32 or 56 hexadecimal digits: address, port and CommitLog offset")

// OffsetID returns the message id that names a record by its place.
func OffsetID(host netip.AddrPort, logOffset int64) string {
	var raw [maxIDBytes]byte
	return FormatID(binary.BigEndian.AppendUint64(appendHost(raw[:0], host), uint64(logOffset)))
}

const maxIDBytes = hostV6 + 8

// FormatID writes either kind of message id, of at most 28 bytes, as clients do.
func FormatID(id []byte) string {
	const digits = "0123456789ABCDEF"
	var text [2 * maxIDBytes]byte
	for i, b := range id {
		text[2*i], text[2*i+1] = digits[b>>4], digits[b&0xF]
	}
	return string(text[:2*len(id)])
}

// ParseOffsetID is the inverse of OffsetID.
func ParseOffsetID(id string) (netip.AddrPort, int64, error) {
	if len(id) != 2*(hostV4+8) && len(id) != 2*(hostV6+8) {
		return netip.AddrPort{}, 0, errOffsetID
	}
	raw, err := hex.DecodeString(id)
	if err != nil {
		return netip.AddrPort{}, 0, errOffsetID
	}
	host, offset := raw[:len(raw)-8], int64(binary.BigEndian.Uint64(raw[len(raw)-8:]))
	if offset < 0 {
		return netip.AddrPort{}, 0, errOffsetID
	}
	return parseHost(host), offset, nil
}

func isV6(host netip.AddrPort) bool { return host.Addr().Unmap().Is6() }

func appendHost(dst []byte, host netip.AddrPort) []byte {
	address := host.Addr().As16()
	if isV6(host) {
		dst = append(dst, address[:]...)
	} else {
		dst = append(dst, address[12:]...)
	}
	return binary.BigEndian.AppendUint32(dst, uint32(host.Port()))
}

func parseHost(b []byte) netip.AddrPort {
	address, _ := netip.AddrFromSlice(b[:len(b)-4])
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(b[len(b)-2:]))
}
