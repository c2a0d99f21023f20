package datadir

import "path/filepath"

// Space returns the bytes that the directory's disk can still take, and those with what it holds.
func (d *Dir) Space() (free, size int64, err error) { return d.volume.Space(d.path) }

func (d *Dir) ballast() string { return filepath.Join(d.path, ballastFile) }

// KeepBallast sets disk space aside, unless that is done.
func (d *Dir) KeepBallast(bytes int64) error {
	if info, err := d.volume.Stat(d.ballast()); bytes == 0 || err == nil && info.Size() == bytes {
		return nil
	}
	return d.volume.Allocate(d.ballast(), bytes)
}

// DropBallast gives that space back.
func (d *Dir) DropBallast() error { return d.volume.RemoveAll(d.ballast()) }
