package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coreos/etcd/pkg/fileutil"
	"github.com/shirou/gopsutil/v4/disk"
)

// Space returns the bytes that the directory's disk can still take, and those with what it holds.
func (d *Dir) Space() (free, size int64, err error) {
	usage, err := disk.Usage(d.path)
	if err != nil {
		return 0, 0, err
	}
	return int64(usage.Free), int64(usage.Free + usage.Used), nil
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
