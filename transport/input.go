package transport

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	// ownBufferBytes is all that an idle connection holds. A 1 KiB send fits.
	ownBufferBytes  = 2 << 10
	bulkBufferBytes = 64 << 10
	maxBulkBuffers  = 256 // 16 MiB; beyond that, connections make do with their own
)

var bulkPool = sync.Pool{New: func() any { return new([bulkBufferBytes]byte) }}

// input buffers a socket. It borrows a bulk buffer only after a read that
// filled its buffer, since only then is more likely to be waiting.
type input struct {
	source io.Reader
	loans  *atomic.Int64
	unread []byte
	busy   bool
	bulk   *[bulkBufferBytes]byte
	own    [ownBufferBytes]byte
}

// fill reads exactly len(p) bytes.
func (in *input) fill(p []byte) error {
	for {
		n := copy(p, in.unread)
		if p, in.unread = p[n:], in.unread[n:]; len(p) == 0 {
			return nil
		}
		if len(p) >= bulkBufferBytes {
			in.giveBack()
			_, err := io.ReadFull(in.source, p)
			return err
		}
		if err := in.refill(); err != nil {
			return err
		}
	}
}

// word reads the next four bytes.
func (in *input) word() (w [4]byte, err error) {
	for i := range w {
		for len(in.unread) == 0 {
			if err := in.refill(); err != nil {
				return w, err
			}
		}
		w[i], in.unread = in.unread[0], in.unread[1:]
	}
	return w, nil
}

func (in *input) refill() error {
	buffer := in.own[:]
	if in.busy && in.borrow() {
		buffer = in.bulk[:]
	} else {
		in.giveBack()
	}
	n, err := in.source.Read(buffer)
	in.unread, in.busy = buffer[:n], n == len(buffer)
	if n > 0 {
		return nil // the next read repeats any error
	}
	return err
}

func (in *input) borrow() bool {
	if in.bulk == nil && in.loans.Load() < maxBulkBuffers {
		in.loans.Add(1)
		in.bulk = bulkPool.Get().(*[bulkBufferBytes]byte)
	}
	return in.bulk != nil
}

// giveBack returns the bulk buffer, with anything unread in it.
func (in *input) giveBack() {
	if in.bulk != nil {
		bulkPool.Put(in.bulk)
		in.loans.Add(-1)
		in.bulk, in.unread = nil, nil
	}
}
