//go:build !linux

package chaos

import "errors"

var errNoDisk = errors.New("it needs Linux")

type disk struct{ mount string }

func newDisk(string) (*disk, error) { return nil, errNoDisk }

func (*disk) setFrozen(bool) error { return nil }

func (*disk) fill(int64) error { return errNoDisk }

func (*disk) unfill() error { return errNoDisk }

func (*disk) close() error { return nil }

func probeDisk() error { return errNoDisk }
