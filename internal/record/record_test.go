package record_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/record"
)

func sample() record.Message {
	return record.Message{
		Topic: "orders", QueueID: 3, Flag: -7, SysFlag: record.FlagCompressed | record.TransactionCommit, ReconsumeTimes: 2,
		BornTime: 1111, BornHost: netip.MustParseAddrPort("10.0.0.1:50000"), StoreHost: netip.MustParseAddrPort("10.0.0.2:10911"),
		PreparedOffset: 99, Body: []byte("hello"), Properties: "TAGS\x01TagA\x02KEYS\x01a b\x02",
	}
}

func stamped(m record.Message) record.Record {
	r := record.Record(record.Append(nil, &m))
	r.Stamp(5, 4096, 2222)
	return r
}

func TestMessageSurvivesEncoding(t *testing.T) {
	v6 := netip.MustParseAddrPort("[2001:db8::1]:65535")
	for name, change := range map[string]func(*record.Message){
		"plain":           func(*record.Message) {},
		"IPv6 born host":  func(m *record.Message) { m.BornHost, m.SysFlag = v6, record.FlagBornHostV6 },
		"IPv6 store host": func(m *record.Message) { m.StoreHost, m.SysFlag = v6, record.FlagStoreHostV6 },
		"127-byte topic":  func(m *record.Message) { m.Topic = strings.Repeat("t", 127) },
		"300-byte topic":  func(m *record.Message) { m.Topic = strings.Repeat("t", 300) },
		"nothing in it":   func(m *record.Message) { m.Body, m.Properties = []byte{}, "" },
	} {
		t.Run(name, func(t *testing.T) {
			m := sample()
			change(&m)
			r, rest, err := record.Cut(append(stamped(m), "next"...))
			require.NoError(t, err)
			require.Equal(t, "next", string(rest))
			require.Len(t, r, record.Size(&m))
			require.Equal(t, m, r.Message())
			require.Equal(t, []int64{5, 4096, 2222}, []int64{r.QueueOffset(), r.LogOffset(), r.StoreTime()})
			require.NoError(t, r.Verify())
			require.NoError(t, r.VerifyBody())
		})
	}
}

func TestHostBitsFollowTheAddresses(t *testing.T) {
	m := sample()
	m.SysFlag, m.BornHost, m.StoreHost = record.FlagBornHostV6|record.FlagStoreHostV6, netip.MustParseAddrPort("[::ffff:1.2.3.4]:5"), netip.AddrPort{}
	got := stamped(m).Message()
	require.Equal(t, "0 1.2.3.4:5 0.0.0.0:0", fmt.Sprint(got.SysFlag, got.BornHost, got.StoreHost))
}

func TestStockClientReadsRecords(t *testing.T) {
	m := sample()
	m.SysFlag = 0
	decoded := primitive.DecodeMessage(slices.Concat(stamped(m), stamped(m)))
	require.Len(t, decoded, 2)
	got := decoded[1]
	require.Equal(t, "orders 3 5 4096 1111 2222 2 99 hello TagA a b", fmt.Sprintf("%s %d %d %d %d %d %d %d %s %s %s",
		got.Topic, got.Queue.QueueId, got.QueueOffset, got.CommitLogOffset, got.BornTimestamp, got.StoreTimestamp,
		got.ReconsumeTimes, got.PreparedTransactionOffset, got.Body, got.GetTags(), got.GetKeys()))
	require.Equal(t, record.OffsetID(m.StoreHost, 4096), got.OffsetMsgId)
}

func TestSealIsTheLastPropertyWithItsDigitsReversed(t *testing.T) {
	r := stamped(sample())
	digits := fmt.Appendf(nil, "%010d", crc32.ChecksumIEEE(r[:len(r)-20])&0x7FFFFFFF)
	slices.Reverse(digits)
	require.Equal(t, "__CRC32#\x01"+string(digits)+"\x02", string(r[len(r)-20:]))
}

func TestAClientsSealIsDropped(t *testing.T) {
	m := sample()
	m.Properties = "a\x01b\x02__CRC32#\x011234567890\x02c\x01d"
	r := stamped(m)
	require.Len(t, r, record.Size(&m))
	require.EqualValues(t, "a\x01b\x02c\x01d\x02", r.Properties())
}

func TestLongestPropertiesFitAnInt16(t *testing.T) {
	m := sample()
	m.Properties = record.Properties("k\x01" + strings.Repeat("v", record.MaxPropertiesBytes-2))
	require.NoError(t, m.Properties.Check())
	require.Len(t, stamped(m), record.MinSize+len(m.Body)+len(m.Topic)+32767)
	require.ErrorContains(t, (m.Properties + "v").Check(), "the limit is")
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	good := stamped(sample())
	for bit := range 8 * len(good) {
		bad := bytes.Clone(good)
		bad[bit/8] ^= 1 << (bit % 8)
		if r, _, err := record.Cut(bad); err == nil {
			require.Error(t, r.Verify(), "bit %d", bit)
		}
	}
}

func TestRecordWithoutASealIsReadButNotVerified(t *testing.T) {
	m := sample()
	b := stamped(m)
	b = b[:len(b)-20]
	binary.BigEndian.PutUint32(b, uint32(len(b)))
	binary.BigEndian.PutUint16(b[len(b)-len(m.Properties)-2:], uint16(len(m.Properties)))
	r, _, err := record.Cut(b)
	require.NoError(t, err)
	require.Equal(t, m, r.Message())
	require.NoError(t, r.VerifyBody())
	require.Error(t, r.Verify())
	r.Body()[0]++
	require.Error(t, r.VerifyBody())
}

func TestProperties(t *testing.T) {
	p := record.Properties("A\x011\x02AB\x012\x02A\x013\x02B\x01A")
	require.Equal(t, []string{"3", "2", "A", ""}, []string{p.Get("A"), p.Get("AB"), p.Get("B"), p.Get("C")})
	require.EqualValues(t, "AB\x012\x02B\x01A", p.Without("A", "C"))
	require.EqualValues(t, "AB\x012\x02B\x01A\x02A\x014\x02", p.With("A", "4"))
	require.NoError(t, p.Check())
	require.ErrorContains(t, record.Properties("A\x01one\x02two\x02").Check(), `"two"`)
}

func TestTagHashIsJavas(t *testing.T) {
	for tag, want := range map[string]int64{"": 0, "TagA": 2598919, "order-created": -392709271, "订单": 1129459, "😀": 1772899} {
		require.Equal(t, want, record.TagHash(tag), tag)
	}
}

func TestOffsetID(t *testing.T) {
	require.Equal(t, "7F00000100002A9F00000000000000FF", record.OffsetID(netip.MustParseAddrPort("127.0.0.1:10911"), 255))
	for _, address := range []string{"127.0.0.1:10911", "[2001:db8::1]:1"} {
		host, offset, err := record.ParseOffsetID(record.OffsetID(netip.MustParseAddrPort(address), 1<<40))
		require.NoError(t, err)
		require.Equal(t, address, host.String())
		require.EqualValues(t, 1<<40, offset)
	}
	for _, bad := range []string{"", "7F00", strings.Repeat("G", 32), strings.Repeat("F", 32)} {
		_, _, err := record.ParseOffsetID(bad)
		require.Error(t, err, bad)
	}
}

func TestBatchEntryMatchesTheStockClient(t *testing.T) {
	m := primitive.NewMessage("orders", []byte("body")).WithTag("TagA")
	m.Flag = 9
	e, rest, err := record.CutBatchEntry(append(m.Marshal(), "next"...))
	require.NoError(t, err)
	require.Equal(t, "next", string(rest))
	require.Equal(t, record.BatchEntry{Flag: 9, Body: []byte("body"), Properties: "TAGS\x01TagA\x02"}, e)
	require.Equal(t, m.Marshal(), record.AppendBatchEntry(nil, e))
}
