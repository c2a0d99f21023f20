package api

import (
	"bytes"
	"compress/zlib"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/record"
)

func TestBodiesAreInflatedAndCutBetweenCharacters(t *testing.T) {
	shown := func(sysFlag int32, body []byte, limit int) Message {
		return NewMessage("b", record.Append(nil, &record.Message{Topic: "T", SysFlag: sysFlag, Body: body}), limit)
	}
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, err := w.Write([]byte("订单"))
	require.NoError(t, errors.Join(err, w.Close()))
	for _, sysFlag := range []int32{record.FlagCompressed, record.FlagCompressed | 0x300} {
		whole, cut := shown(sysFlag, packed.Bytes(), 6), shown(sysFlag, packed.Bytes(), 5)
		require.Equal(t, []string{"订单", "", "订", "the body is cut short"}, []string{whole.Body, whole.Note, cut.Body, cut.Note})
	}
	require.Equal(t, []byte{0, 0}, shown(0, []byte{0, 0}, 10).BodyBase64)
	other := shown(record.FlagCompressed|0x100, []byte{0xFF}, 10)
	require.Contains(t, other.Note, "shown as stored")
	require.Equal(t, []byte{0xFF}, other.BodyBase64)
}
