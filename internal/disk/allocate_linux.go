package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (f osFile) allocate(bytes int64) error {
	for {
		if err := unix.Fallocate(int(f.Fd()), 0, 0, bytes); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
