package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coreos/etcd/pkg/fileutil"
	"github.com/shirou/gopsutil/v4/disk"
)

// Free returns the bytes that the directory's disk can still take.
func (d *Dir) Free() (int64, error) {
	usage, err := disk.Usage(d.path)
	if err != nil {
		return 0, err
	}
	return int64(usage.Free), nil
}

func (d *Dir) ballast() string { return filepath.Join(d.path, ballastFile) }

// KeepBallast sets disk space aside, unless that is done.
func (d *Dir) KeepBallast(bytes int64) error {
	if info, err := os.Stat(d.ballast()); bytes == 0 || err == nil && info.Size() == bytes {
		return nil
	}
	file, err := os.Create(d.ballast())
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Preallocate(file, bytes, true), file.Close())
}

// DropBallast gives that space back.
func (d *Dir) DropBallast() error {
	if err := os.Remove(d.ballast()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
