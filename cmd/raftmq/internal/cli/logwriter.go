package cli

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	// logPatience is how long a log line may hold up whoever logs it.
	logPatience = 100 * time.Millisecond
	// lastLogPatience is how long the last lines may hold up the exit.
	lastLogPatience = 5 * time.Second
	// logBacklogBytes bounds the lines that wait for an output which is stuck. Later ones are lost.
	logBacklogBytes = 1 << 20
)

// logWriter keeps a node running while its log is stuck, as on a disk that hangs or a pipe that nobody
// reads. Otherwise a line is out before Write returns, so that a crash loses none.
type logWriter struct {
	out io.Writer

	mu      sync.Mutex
	backlog bytes.Buffer
	written chan struct{} // closed when the backlog is out; nil while nothing is being written
}

// Write never fails, since there would be nowhere to report that.
func (w *logWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	stuck := w.written != nil
	if !stuck || w.backlog.Len()+len(line) <= logBacklogBytes {
		w.backlog.Write(line)
	}
	if !stuck {
		w.written = make(chan struct{})
		go w.flush()
	}
	w.mu.Unlock()
	if !stuck {
		w.await(logPatience)
	}
	return len(line), nil
}

// await returns when the backlog is out, or the limit has passed.
func (w *logWriter) await(limit time.Duration) {
	w.mu.Lock()
	written := w.written
	w.mu.Unlock()
	if written != nil {
		select {
		case <-written:
		case <-time.After(limit):
		}
	}
}

func (w *logWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.backlog.Len() > 0 {
		lines := w.backlog
		w.backlog = bytes.Buffer{}
		w.mu.Unlock()
		_, _ = lines.WriteTo(w.out)
		w.mu.Lock()
	}
	close(w.written)
	w.written = nil
}
