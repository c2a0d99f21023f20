package record

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
)

const flagZlib = 0x300

// PlainBody returns up to limit bytes of the body as the application wrote it, and whether that is
// all. Of the compressions that producers apply it undoes the default, zlib.
func (r Record) PlainBody(limit int) (body []byte, whole bool, err error) {
	if body = r.Body(); r.SysFlag()&FlagCompressed != 0 {
		if kind := r.SysFlag() & CompressionMask; kind != 0 && kind != flagZlib {
			return nil, false, fmt.Errorf("its body is compressed with LZ4 or zstd (sysFlag %#x), and only zlib can be read here", r.SysFlag())
		}
		inflater, err := zlib.NewReader(bytes.NewReader(body))
		if err == nil {
			body, err = io.ReadAll(io.LimitReader(inflater, int64(limit)+1))
		}
		if err != nil {
			return nil, false, err
		}
	}
	return body[:min(len(body), limit)], len(body) <= limit, nil
}
