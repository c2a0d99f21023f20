package record

import (
	"encoding/binary"
	"fmt"
)

// batchOverhead counts total size, magic, CRC, flag, body length and properties length.
const batchOverhead = 4 + 4 + 4 + 4 + 4 + 2

// BatchEntry is one message in the body of a batch send.
type BatchEntry struct {
	Flag       int32
	Body       []byte
	Properties Properties
}

// AppendBatchEntry encodes e as a producer does.
func AppendBatchEntry(dst []byte, e BatchEntry) []byte {
	be := binary.BigEndian
	dst = be.AppendUint32(dst, uint32(batchOverhead+len(e.Body)+len(e.Properties)))
	dst = be.AppendUint64(dst, 0)
	dst = be.AppendUint32(dst, uint32(e.Flag))
	dst = be.AppendUint32(dst, uint32(len(e.Body)))
	dst = append(dst, e.Body...)
	dst = be.AppendUint16(dst, uint16(len(e.Properties)))
	return append(dst, e.Properties...)
}

// CutBatchEntry splits the first entry off b; its Body aliases b. Like
// RocketMQ it goes by the lengths of the fields and ignores the total size.
func CutBatchEntry(b []byte) (e BatchEntry, rest []byte, err error) {
	be := binary.BigEndian
	if len(b) < batchOverhead {
		return e, b, fmt.Errorf("%w: %d bytes are too few for a batch entry", ErrMalformed, len(b))
	}
	bodyBytes := be.Uint32(b[16:])
	if uint64(bodyBytes) > uint64(len(b)-batchOverhead) {
		return e, b, fmt.Errorf("%w: a body of %d bytes runs past the end of the batch", ErrMalformed, bodyBytes)
	}
	bodyEnd := 20 + int(bodyBytes)
	end := bodyEnd + 2 + int(be.Uint16(b[bodyEnd:]))
	if end > len(b) {
		return e, b, fmt.Errorf("%w: properties run past the end of the batch", ErrMalformed)
	}
	e = BatchEntry{Flag: int32(be.Uint32(b[12:])), Body: b[20:bodyEnd:bodyEnd], Properties: Properties(b[bodyEnd+2 : end])}
	return e, b[end:], nil
}
