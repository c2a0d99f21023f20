package disk

import "os"

// holeUnit is a multiple of any disk's block, and the least that is worth a hole.
const holeUnit = 64 << 10

// FreeBefore gives back the space of about the first bytes of a file, which then read as zeros. It does
// nothing where the system cannot.
func FreeBefore(fsys FS, path string, bytes int64) {
	if bytes < holeUnit {
		return
	}
	_ = With(fsys, path, os.O_RDWR, func(f File) error {
		if f, ok := f.(interface{ punch(bytes int64) error }); ok {
			return f.punch(bytes - bytes%holeUnit)
		}
		return nil
	})
}
