package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
)

// ErrMalformed means that bytes do not have the structure of a record or batch entry.
var ErrMalformed = errors.New("malformed record")

const (
	atMagic       = 4
	atBodyCRC     = 8
	atQueueID     = 12
	atFlag        = 16
	atQueueOffset = 20
	atLogOffset   = 28
	atSysFlag     = 36
	atBornTime    = 40
	atBornHost    = 48
)

// Record is one well-formed record, from Cut or Append. Slices that its
// methods return alias it; strings are copies.
type Record []byte

// Cut splits the first record off b. It checks structure, not checksums.
func Cut(b []byte) (r Record, rest []byte, err error) {
	if len(b) < MinSize {
		return nil, b, fmt.Errorf("%w: %d bytes are too few", ErrMalformed, len(b))
	}
	r = Record(b)
	if magic := r.uint32(atMagic); magic != magicV1 && magic != magicV2 {
		return nil, b, fmt.Errorf("%w: unknown magic %#08x", ErrMalformed, magic)
	}
	size := int(r.int32(0))
	if size < MinSize || size > len(b) {
		return nil, b, fmt.Errorf("%w: size %d is outside %d to %d", ErrMalformed, size, MinSize, len(b))
	}
	if r = r[:size:size]; !r.fieldsFit() {
		return nil, b, fmt.Errorf("%w: its fields do not add up to its size of %d", ErrMalformed, size)
	}
	return r, b[size:], nil
}

func (r Record) fieldsFit() bool {
	body := r.atBody()
	if body > len(r) || uint64(body)+uint64(r.uint32(body-4))+2 > uint64(len(r)) {
		return false
	}
	_, topicEnd := r.topicSpan()
	return topicEnd+2 <= len(r) && topicEnd+2+r.uint16(topicEnd) == len(r)
}

func (r Record) uint16(at int) int    { return int(binary.BigEndian.Uint16(r[at:])) }
func (r Record) uint32(at int) uint32 { return binary.BigEndian.Uint32(r[at:]) }
func (r Record) int32(at int) int32   { return int32(r.uint32(at)) }
func (r Record) int64(at int) int64   { return int64(binary.BigEndian.Uint64(r[at:])) }

func (r Record) hostBytes(v6Flag int32) int {
	if r.SysFlag()&v6Flag != 0 {
		return hostV6
	}
	return hostV4
}

func (r Record) atStoreTime() int { return atBornHost + r.hostBytes(FlagBornHostV6) }
func (r Record) atReconsume() int { return r.atStoreTime() + 8 + r.hostBytes(FlagStoreHostV6) }
func (r Record) atBody() int      { return r.atReconsume() + 4 + 8 + 4 }

func (r Record) topicSpan() (start, end int) {
	at := r.atBody()
	at += int(r.uint32(at - 4))
	if r.uint32(atMagic) == magicV2 {
		return at + 2, at + 2 + r.uint16(at)
	}
	return at + 1, at + 1 + int(r[at])
}

// QueueID returns the queue's number within the topic.
func (r Record) QueueID() int32 { return r.int32(atQueueID) }

// QueueOffset returns the record's position in its queue.
func (r Record) QueueOffset() int64 { return r.int64(atQueueOffset) }

// LogOffset returns the record's position in the CommitLog.
func (r Record) LogOffset() int64 { return r.int64(atLogOffset) }

// SysFlag returns the broker's flag bits.
func (r Record) SysFlag() int32 { return r.int32(atSysFlag) }

// StoreTime returns when the record was stored, in Unix milliseconds.
func (r Record) StoreTime() int64 { return r.int64(r.atStoreTime()) }

// StoreHost returns the address through which the record was stored.
func (r Record) StoreHost() netip.AddrPort { return parseHost(r[r.atStoreTime()+8 : r.atReconsume()]) }

// PreparedOffset returns where the parked record that this is a copy of was first stored, or 0.
func (r Record) PreparedOffset() int64 { return r.int64(r.atReconsume() + 4) }

// Queued reports whether the record belongs in a ConsumeQueue: prepared and
// rolled-back records do not.
func (r Record) Queued() bool {
	state := r.SysFlag() & TransactionMask
	return state == TransactionNone || state == TransactionCommit
}

// Body returns the body as the producer sent it.
func (r Record) Body() []byte {
	start := r.atBody()
	end := start + int(r.uint32(start-4))
	return r[start:end:end]
}

// Topic returns the topic's name.
func (r Record) Topic() string { return string(r.TopicBytes()) }

// TopicBytes is Topic without a copy.
func (r Record) TopicBytes() []byte {
	start, end := r.topicSpan()
	return r[start:end:end]
}

// Properties returns the properties, without the seal.
func (r Record) Properties() Properties { return Properties(r.propertyBytes()) }

// Property is Properties().Get without a copy.
func (r Record) Property(name string) []byte { return find(r.propertyBytes(), name) }

func (r Record) propertyBytes() []byte {
	_, topicEnd := r.topicSpan()
	if r.Sealed() {
		return r[topicEnd+2 : len(r)-sealBytes]
	}
	return r[topicEnd+2:]
}

// Message decodes r, without the seal. The Body aliases r.
func (r Record) Message() Message {
	storeTime, reconsume := r.atStoreTime(), r.atReconsume()
	return Message{
		Topic:          r.Topic(),
		QueueID:        r.QueueID(),
		Flag:           r.int32(atFlag),
		SysFlag:        r.SysFlag(),
		ReconsumeTimes: r.int32(reconsume),
		BornTime:       r.int64(atBornTime),
		BornHost:       parseHost(r[atBornHost:storeTime]),
		StoreHost:      r.StoreHost(),
		PreparedOffset: r.PreparedOffset(),
		Body:           r.Body(),
		Properties:     r.Properties(),
	}
}
