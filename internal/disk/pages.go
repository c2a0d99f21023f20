package disk

import (
	"errors"
	"syscall"
	"unsafe"
)

// PageBytes is the unit of a PageWriter's offsets and lengths.
const PageBytes = 4 << 10

// NewPages returns zeroed memory that starts at a page.
func NewPages(bytes int) []byte {
	b := make([]byte, bytes+PageBytes)
	skip := int(-uintptr(unsafe.Pointer(&b[0])) % PageBytes)
	return b[skip : skip+bytes : skip+bytes]
}

// PageWriter makes durable writes of whole pages. Where the system allows it they go straight to the
// disk, in one call and with no copy, which is fastest over pages that the file already has.
type PageWriter struct {
	file   File
	direct File // nil where it does not
}

// NewPageWriter returns a writer for an open file, which it does not take over.
func NewPageWriter(file File) *PageWriter {
	w := &PageWriter{file: file}
	if f, ok := file.(interface{ openDirect() (File, error) }); ok {
		w.direct, _ = f.openDirect()
	}
	return w
}

// Write returns once pages, which come from NewPages, are durable.
func (w *PageWriter) Write(pages []byte, at int64) error {
	if w.direct != nil {
		if _, err := w.direct.WriteAt(pages, at); !errors.Is(err, syscall.EINVAL) {
			return err
		}
		w.Close() // the filesystem wants larger units, or takes the flag and not such writes
	}
	if _, err := w.file.WriteAt(pages, at); err != nil {
		return err
	}
	return w.file.Sync()
}

// Close leaves the file open. Later writes go through the page cache.
func (w *PageWriter) Close() {
	if w.direct != nil {
		_ = w.direct.Close() // all that it wrote is durable
		w.direct = nil
	}
}
