package record_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/record"
)

func FuzzCut(f *testing.F) {
	long := sample()
	long.Topic = strings.Repeat("t", 200)
	f.Add([]byte(stamped(sample())))
	f.Add([]byte(stamped(long)))
	f.Fuzz(func(t *testing.T, b []byte) {
		r, rest, err := record.Cut(b)
		if err != nil {
			require.ErrorIs(t, err, record.ErrMalformed)
			return
		}
		require.Len(t, b, len(r)+len(rest))
		_, _ = r.Verify(), r.VerifyBody()
		m := r.Message()
		require.Equal(t, m.Properties.Get(record.PropTags), string(r.Property(record.PropTags)))
		if m.Properties.Check() == nil {
			again, _, err := record.Cut(stamped(m))
			require.NoError(t, err)
			require.NoError(t, again.Verify())
			require.Equal(t, r.Body(), again.Body())
		}
	})
}

func FuzzCutBatchEntry(f *testing.F) {
	f.Add(record.AppendBatchEntry(nil, record.BatchEntry{Flag: 1, Body: []byte("body"), Properties: "a\x01b"}))
	f.Fuzz(func(t *testing.T, b []byte) {
		e, rest, err := record.CutBatchEntry(b)
		if err != nil {
			require.ErrorIs(t, err, record.ErrMalformed)
			return
		}
		require.Equal(t, b[12:len(b)-len(rest)], record.AppendBatchEntry(nil, e)[12:])
	})
}

func FuzzProperties(f *testing.F) {
	f.Add("TAGS\x01a\x02KEYS\x01b c")
	f.Fuzz(func(t *testing.T, text string) {
		p := record.Properties(text)
		set := p.With(record.PropTags, "new")
		require.Equal(t, "new", set.Get(record.PropTags))
		require.Equal(t, p.Get(record.PropKeys), set.Get(record.PropKeys))
		require.Empty(t, set.Without(record.PropTags).Get(record.PropTags))
	})
}

func FuzzParseOffsetID(f *testing.F) {
	f.Add("7F00000100002A9F00000000000000FF")
	f.Fuzz(func(t *testing.T, id string) {
		if host, offset, err := record.ParseOffsetID(id); err == nil {
			require.Equal(t, strings.ToUpper(id[len(id)-20:]), record.OffsetID(host, offset)[len(record.OffsetID(host, 0))-20:])
		}
	})
}
