package transport

import (
	"cmp"
	"log/slog"
	"time"
)

// Options configures a Server. A zero field takes the default in its comment.
// A limit on bytes in flight admits anything while there is room, so it can be
// passed by one frame.
type Options struct {
	Logger *slog.Logger // slog.Default()
	// Lends, if set, names the requests whose Body and Fields the handler is done with when Handle returns,
	// which saves their copy. The strings in Fields stay valid.
	Lends func(code int) bool

	MaxConnections int // 10,000, over all listeners
	MaxFrameBytes  int // 16 MiB, which is also the Java client's limit

	// A request is in flight from its arrival until it is finished or parked.
	MaxConnRequests int // 4,096 for each connection
	MaxConnBytes    int // 8 MiB for each connection
	MaxRequests     int // 16,384 in total
	MaxBytes        int // 16 MiB in total

	// Memory that is freed at the peers' pace, in total.
	MaxArrivingBytes int // 32 MiB of frames that have partly arrived
	MaxUnsentBytes   int // 64 MiB of output that no socket has taken yet

	IdleTimeout  time.Duration // 120 s without a frame in either direction
	WriteTimeout time.Duration // 30 s to take 256 KiB of output
	// StallTimeout is how long a peer may take to send or take 256 KiB while
	// MaxArrivingBytes or MaxUnsentBytes, respectively, is used up.
	StallTimeout time.Duration // 2 s
}

const (
	// smallBytes is what any connection may hold of a frame without asking a shared budget.
	smallBytes = 4 << 10
	// progressBytes is the unit in which a peer's progress is timed.
	progressBytes = 256 << 10
	// A connection is not read while this much of its output, or this many lazy replies, wait.
	backlogBytes   = 1 << 20
	backlogReplies = 64
	// callHeadroom multiplies the limits for a connection that owes us a response,
	// which may be queued behind requests that would otherwise stay unread.
	callHeadroom = 2
)

func (o Options) withDefaults() Options {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.MaxConnections = cmp.Or(o.MaxConnections, 10_000)
	o.MaxFrameBytes = cmp.Or(o.MaxFrameBytes, 16<<20)
	o.MaxConnRequests = cmp.Or(o.MaxConnRequests, 4096)
	o.MaxConnBytes = cmp.Or(o.MaxConnBytes, 8<<20)
	o.MaxRequests = cmp.Or(o.MaxRequests, 16_384)
	o.MaxBytes = cmp.Or(o.MaxBytes, 16<<20)
	o.MaxArrivingBytes = cmp.Or(o.MaxArrivingBytes, 32<<20)
	o.MaxUnsentBytes = cmp.Or(o.MaxUnsentBytes, 64<<20)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, 120*time.Second)
	o.WriteTimeout = cmp.Or(o.WriteTimeout, 30*time.Second)
	o.StallTimeout = cmp.Or(o.StallTimeout, 2*time.Second)
	return o
}
