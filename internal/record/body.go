package record

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// The compressions, as values of CompressionMask. Old producers leave 0 for zlib.
const (
	CompressedLZ4  int32 = 0x100
	CompressedZstd int32 = 0x200
	CompressedZlib int32 = 0x300
)

// maxZstdWindow bounds what a frame's header can make the decoder allocate. No body is larger.
const maxZstdWindow = 16 << 20

var gzipMagic = []byte{0x1f, 0x8b}

// PlainBody returns up to limit bytes of the body as the application wrote it, and whether that is all.
func (r Record) PlainBody(limit int) (body []byte, whole bool, err error) {
	return Inflate(r.Body(), r.SysFlag(), limit)
}

// Inflate is PlainBody for a body with a sysFlag.
func Inflate(body []byte, sysFlag int32, limit int) (plain []byte, whole bool, err error) {
	if plain = body; sysFlag&FlagCompressed != 0 {
		inflater, err := newInflater(body, sysFlag&CompressionMask)
		if err == nil {
			defer inflater.Close()
			plain, err = io.ReadAll(io.LimitReader(inflater, int64(limit)+1))
		}
		if err != nil {
			return nil, false, fmt.Errorf("the compressed body cannot be read: %w", err)
		}
	}
	return plain[:min(len(plain), limit)], len(plain) <= limit, nil
}

func newInflater(body []byte, compression int32) (io.ReadCloser, error) {
	switch source := bytes.NewReader(body); {
	case compression == CompressedLZ4:
		return io.NopCloser(lz4.NewReader(source)), nil
	case compression == CompressedZstd:
		decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case compression != 0 && compression != CompressedZlib:
		return nil, fmt.Errorf("its sysFlag names the unknown compression %#x", compression)
	case bytes.HasPrefix(body, gzipMagic): // RocketMQ's proxy stores gzip under zlib's flag
		return gzip.NewReader(source)
	default:
		return zlib.NewReader(source)
	}
}
