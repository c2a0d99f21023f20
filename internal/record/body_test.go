package record

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/hex"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
)

type compressed struct {
	sysFlag int32
	body    []byte
}

func compressEachWay(t testing.TB, plain []byte) (all []compressed) {
	add := func(compression int32, newWriter func(io.Writer) io.WriteCloser) {
		var packed bytes.Buffer
		w := newWriter(&packed)
		_, err := w.Write(plain)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		all = append(all, compressed{FlagCompressed | compression, packed.Bytes()})
	}
	add(0, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
	add(0, func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) })
	add(CompressedZlib, func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) })
	add(CompressedLZ4, func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) })
	add(CompressedZstd, func(w io.Writer) io.WriteCloser {
		encoder, err := zstd.NewWriter(w)
		require.NoError(t, err)
		return encoder
	})
	return all
}

func TestEachCompressionIsUndoneUpToALimit(t *testing.T) {
	plain := bytes.Repeat([]byte("an order "), 100_000)
	for i, c := range compressEachWay(t, plain) {
		body, whole, err := Inflate(c.body, c.sysFlag, len(plain))
		require.True(t, err == nil && whole && bytes.Equal(plain, body), "%d: %v", i, err)
		body, whole, err = Inflate(c.body, c.sysFlag, 100)
		require.True(t, err == nil && !whole && bytes.Equal(plain[:100], body), "%d: %v", i, err)
		_, _, err = Inflate(c.body[:len(c.body)/2], c.sysFlag, len(plain))
		require.Error(t, err, i)
	}
	_, _, err := Inflate(plain, FlagCompressed|0x400, 100)
	require.ErrorContains(t, err, "unknown compression")
}

func TestWhatTheJavaClientCompressedIsUndone(t *testing.T) {
	for compression, packed := range map[int32]string{ // by version 5.5.0, at its default level
		CompressedLZ4:  "04224d18607073360000009f616e206f72646572200900ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff2a50726465722000000000",
		CompressedZstd: "28b52ffd00588c000048616e206f726465722001001c837c3902010000",
		CompressedZlib: "785eedc6b10900300800b0577c4dd055c1ff87fe51922939b1577d912222222222222222222222222222222222ffe601df4160ad",
	} {
		body, err := hex.DecodeString(packed)
		require.NoError(t, err)
		plain, _, err := Inflate(body, FlagCompressed|compression, 1<<20)
		require.NoError(t, err)
		require.Equal(t, bytes.Repeat([]byte("an order "), 1000), plain)
	}
}

func FuzzInflate(f *testing.F) {
	for _, c := range compressEachWay(f, []byte("an order, an order")) {
		f.Add(c.body, c.sysFlag)
	}
	f.Fuzz(func(t *testing.T, data []byte, sysFlag int32) {
		body, _, _ := Inflate(data, sysFlag, 1000)
		require.LessOrEqual(t, len(body), 1000)
	})
}
