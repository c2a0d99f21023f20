package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// writtenBytes is what three nodes write for a message: its record, to the Raft log and to the CommitLog.
	writtenBytes = 6 * (messageBytes + 230)

	diskBlockBytes, diskFileBytes = 256 << 10, 128 << 20
)

// diskAlone stands for a cluster that costs nothing but its writes, made in the fastest way: three writers
// overwrite a file each with large, direct and synchronous writes. It needs Linux.
type diskAlone struct{ dir string }

func startDiskAlone(_ context.Context, f *fleet) (cluster, error) { return diskAlone{f.dir}, nil }

func (d diskAlone) run(_ context.Context, w workload) (figures, error) {
	if !w.plainSends() || w.inFlight != peakInFlight || w.fresh {
		return figures{}, errors.ErrUnsupported
	}
	block, err := syscall.Mmap(-1, 0, diskBlockBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE) // aligned
	if err != nil {
		return figures{}, err
	}
	_, _ = rand.Read(block) // never fails
	var writers sync.WaitGroup
	var written atomic.Int64
	failures, began := make([]error, 3), time.Now()
	for i := range failures {
		writers.Go(func() {
			failures[i] = overwrite(filepath.Join(d.dir, fmt.Sprint(i)), block, began.Add(w.duration), &written)
		})
	}
	writers.Wait()
	rate := float64(written.Load()) / writtenBytes / time.Since(began).Seconds()
	return figures{rate: rate}, errors.Join(append(failures, syscall.Munmap(block))...)
}

func overwrite(path string, block []byte, until time.Time, written *atomic.Int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_DIRECT|syscall.O_DSYNC, 0o600)
	if err != nil {
		return err
	}
	for at := int64(0); err == nil && time.Now().Before(until); at = (at + diskBlockBytes) % diskFileBytes {
		_, err = file.WriteAt(block, at)
		written.Add(diskBlockBytes)
	}
	return errors.Join(err, file.Close())
}
