package disk

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/codec"
)

var envelopes = map[Envelope]string{
	{Magic: "raftmq store", Version: 1}: "726166746d712073746f7265017061796c6f61641e886bf2",
	{Version: 1, Castagnoli: true}:      "017061796c6f61648ac9ccb0",
	{Version: 1}:                        "017061796c6f616476c86a9c",
	{}:                                  "7061796c6f6164422c6a15",
}

func TestEnvelopesKeepTheirBytesAndNoticeAnyChange(t *testing.T) {
	for e, golden := range envelopes {
		b := e.Wrap([]byte("payload"))
		require.Equal(t, golden, hex.EncodeToString(b))
		require.Len(t, b, len("payload")+e.Overhead())
		for i := range b {
			flipped := bytes.Clone(b)
			flipped[i] ^= 1
			_, err := e.Unwrap(flipped)
			require.ErrorIs(t, err, ErrDamaged)
			_, err = e.Unwrap(b[:i])
			require.ErrorIs(t, err, ErrDamaged)
		}
	}
}

func TestAnotherVersionIsNotDamage(t *testing.T) {
	b := Envelope{Magic: "a", Version: 2}.Wrap(nil)
	_, err := Envelope{Magic: "a", Version: 1}.Unwrap(b)
	require.ErrorIs(t, err, ErrVersion)
	require.NotErrorIs(t, err, ErrDamaged)
	_, err = Envelope{Magic: "b", Version: 2}.Unwrap(b)
	require.ErrorIs(t, err, ErrDamaged)
}

func FuzzEnvelope(f *testing.F) {
	f.Add([]byte("raftmq store\x01payload"))
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, data []byte) {
		for e := range envelopes {
			payload, err := e.Unwrap(e.Wrap(bytes.Clone(data)))
			require.NoError(t, err)
			require.True(t, bytes.Equal(data, payload))
			// The fuzzer cannot find checksums, so its input is also given a right one.
			for _, b := range [][]byte{data, Envelope{Castagnoli: e.Castagnoli}.Wrap(bytes.Clone(data))} {
				if payload, err := e.Unwrap(b); err == nil {
					require.Equal(t, b, e.Wrap(bytes.Clone(payload)))
				}
			}
		}
	})
}

type grown struct{ old, added string }

func (g *grown) Fields(c *codec.Coder) {
	if codec.String(c, &g.old); c.Added(2, g.added != "") {
		codec.String(c, &g.added)
	}
}

func TestAValueIsWrittenInTheOldestVersionThatHoldsIt(t *testing.T) {
	first, second := Envelope{Version: 1}, Envelope{Version: 2, Oldest: 1}
	for _, value := range []grown{{old: "a"}, {"a", "b"}} {
		var read grown
		data := second.Encode(&value)
		require.NoError(t, second.Decode(data, &read))
		require.Equal(t, value, read)
		_, err := first.Unwrap(data)
		require.Equal(t, value.added != "", errors.Is(err, ErrVersion))
	}
}
