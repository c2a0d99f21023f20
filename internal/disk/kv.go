package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// KV is a file of a few small values. It may return a damaged value unnoticed, so each needs its own checksum.
type KV interface {
	// Get returns nil if the key was never set.
	Get(key string) ([]byte, error)
	// Set is atomic and durable.
	Set(key string, value []byte) error
	Close() error
}

// lockTimeout is how long Bolt waits for another user of the file.
const lockTimeout = time.Second

type boltKV struct{ db *raftboltdb.BoltStore }

// OpenKV implements Volume, with raft-boltdb.
func (OS) OpenKV(path string, readOnly bool) (KV, error) {
	var kv boltKV
	err := guardBolt(func() (err error) {
		if err := checkPages(path); err != nil {
			return err
		}
		kv.db, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: lockTimeout, ReadOnly: readOnly}})
		return err
	})
	if err != nil {
		return nil, err
	}
	return kv, nil
}

func (kv boltKV) Get(key string) (value []byte, err error) {
	err = guardBolt(func() (err error) {
		if value, err = kv.db.Get([]byte(key)); errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return nil
		}
		return err
	})
	return value, err
}

func (kv boltKV) Set(key string, value []byte) error {
	return guardBolt(func() error { return kv.db.Set([]byte(key), value) })
}

func (kv boltKV) Close() error { return guardBolt(kv.db.Close) }

// guardBolt runs an operation and tells damage from trouble with the system. Bolt trusts its pages,
// so a damaged one makes it panic or read outside its mapping.
func guardBolt(operation func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	err = operation()
	switch {
	case err == nil, errors.As(err, new(*fs.PathError)):
	case errors.Is(err, bolterrors.ErrTimeout):
		return ErrLocked
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum), errors.Is(err, bolterrors.ErrIncompatibleValue),
		errors.Is(err, bolterrors.ErrVersionMismatch), strings.Contains(err.Error(), "file size too small"):
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}
