// Package record encodes RocketMQ's stored record, which is both the unit of
// the CommitLog and the body of a pull response. Integers are big-endian.
//
//	offset  size     field
//	0       4        total size
//	4       4        magic
//	8       4        CRC-32 of the body, top bit cleared
//	12      4        queue id
//	16      4        application flag
//	20      8        queue offset
//	28      8        CommitLog offset
//	36      4        sysFlag
//	40      8        born time
//	48      8 or 20  born host
//	        8        store time
//	        8 or 20  store host
//	        4        reconsume times
//	        8        prepared-transaction offset
//	        4+n      body
//	        1+n      topic (2+n with the version 2 magic)
//	        2+n      properties, of which the last is the seal
package record

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
)

// Bits of a record's sysFlag.
const (
	FlagCompressed  int32 = 0x1
	FlagMultiTags   int32 = 0x2
	FlagBornHostV6  int32 = 0x10
	FlagStoreHostV6 int32 = 0x20
	CompressionMask int32 = 0x700

	TransactionMask     int32 = 0xC
	TransactionNone     int32 = 0
	TransactionPrepared int32 = 0x4
	TransactionCommit   int32 = 0x8
	TransactionRollback int32 = 0xC
)

const (
	// MinSize is the size of a record with IPv4 hosts and no body, topic or properties.
	MinSize = 91
	// MaxPropertiesBytes is what a Message may hold: clients read the length
	// as an int16, which must also cover the seal and a separator before it.
	MaxPropertiesBytes = math.MaxInt16 - sealBytes - 1

	magicV1 = 0xDAA320A7
	magicV2 = 0xDAA320AB

	maxTopicV1 = math.MaxInt8
	hostV4     = 4 + 4
	hostV6     = 16 + 4
)

// Message is what a record holds, apart from the fields that the store stamps.
type Message struct {
	Topic                                  string
	QueueID, Flag, SysFlag, ReconsumeTimes int32
	BornTime                               int64
	BornHost, StoreHost                    netip.AddrPort // the zero value is stored as 0.0.0.0:0
	PreparedOffset                         int64
	Body                                   []byte
	Properties                             Properties
}

// Size returns the number of bytes that Append adds for m.
func Size(m *Message) int {
	return size(m, m.Properties.Without(PropSeal))
}

func size(m *Message, props Properties) int {
	n := MinSize + len(m.Body) + len(m.Topic) + len(props) + sealBytes
	if isV6(m.BornHost) {
		n += hostV6 - hostV4
	}
	if isV6(m.StoreHost) {
		n += hostV6 - hostV4
	}
	if len(m.Topic) > maxTopicV1 {
		n++
	}
	if props.unterminated() {
		n++
	}
	return n
}

// Append encodes m with a blank queue offset, CommitLog offset, store time and
// seal, which Record.Stamp fills. The caller has checked m against the limits.
func Append(dst []byte, m *Message) []byte {
	be := binary.BigEndian
	props := m.Properties.Without(PropSeal)
	magic := uint32(magicV1)
	if len(m.Topic) > maxTopicV1 {
		magic = magicV2
	}
	start, total := len(dst), size(m, props)
	dst = slices.Grow(dst, total)

	dst = be.AppendUint32(dst, uint32(total))
	dst = be.AppendUint32(dst, magic)
	dst = be.AppendUint32(dst, checksum(m.Body))
	dst = be.AppendUint32(dst, uint32(m.QueueID))
	dst = be.AppendUint32(dst, uint32(m.Flag))
	dst = be.AppendUint64(dst, 0)
	dst = be.AppendUint64(dst, 0)
	dst = be.AppendUint32(dst, uint32(m.storedSysFlag()))
	dst = be.AppendUint64(dst, uint64(m.BornTime))
	dst = appendHost(dst, m.BornHost)
	dst = be.AppendUint64(dst, 0)
	dst = appendHost(dst, m.StoreHost)
	dst = be.AppendUint32(dst, uint32(m.ReconsumeTimes))
	dst = be.AppendUint64(dst, uint64(m.PreparedOffset))
	dst = be.AppendUint32(dst, uint32(len(m.Body)))
	dst = append(dst, m.Body...)
	if magic == magicV2 {
		dst = append(dst, byte(len(m.Topic)>>8))
	}
	dst = append(dst, byte(len(m.Topic)))
	dst = append(dst, m.Topic...)
	dst = be.AppendUint16(dst, uint16(start+total-len(dst)-2))
	dst = append(dst, props...)
	if props.unterminated() {
		dst = append(dst, pairEnd...)
	}
	return append(dst, blankSeal...)
}

func (m *Message) storedSysFlag() int32 {
	flag := m.SysFlag &^ (FlagBornHostV6 | FlagStoreHostV6)
	if isV6(m.BornHost) {
		flag |= FlagBornHostV6
	}
	if isV6(m.StoreHost) {
		flag |= FlagStoreHostV6
	}
	return flag
}

// checksum is CRC-32 as RocketMQ keeps it, in a non-negative int32.
func checksum(b []byte) uint32 { return crc32.ChecksumIEEE(b) & math.MaxInt32 }
