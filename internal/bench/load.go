package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/internal/client"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// failurePause keeps a broker that is down from being flooded with retries.
const failurePause = 100 * time.Millisecond

// target is a queue and what has been sent to it.
type target struct {
	client.Queue
	before               int64
	acknowledged, failed atomic.Int64
}

// load is a closed loop: each answer starts the next send, from the goroutine
// that read it, so the generator costs no goroutine or timer per message.
type load struct {
	ctx       context.Context // ends when no more is to be sent
	targets   []*target
	body      []byte
	senders   sync.WaitGroup
	measuring atomic.Bool
	latencies histogram

	mu     sync.Mutex
	errors map[string]int64
}

// sender keeps one message in flight, going round the queues as a producer does.
type sender struct {
	*load
	client   *client.Client
	turn     int
	request  transport.Command
	sent     time.Time
	onAnswer func(*transport.Command, error) // s.answered, allocated once
}

func generate(ctx context.Context, o Options, targets []*target) Result {
	sending, stop := context.WithCancel(ctx)
	defer stop()
	l := &load{ctx: sending, targets: targets, body: make([]byte, o.MessageBytes), errors: map[string]int64{}}
	_, _ = rand.Read(l.body) // never fails
	clients := make([]*client.Client, o.Connections)
	for i := range clients {
		clients[i] = client.New(o.Client)
	}
	closeAll := func() {
		for _, c := range clients {
			c.Close()
		}
	}
	defer closeAll()

	began := time.Now()
	l.measuring.Store(o.Warmup == 0)
	l.senders.Add(o.InFlight)
	for i := range o.InFlight {
		s := &sender{load: l, client: clients[i%len(clients)], turn: i}
		s.onAnswer = s.answered
		s.send()
	}
	measured := l.watch(o, began)
	stop()
	abandon := time.AfterFunc(o.Client.Timeout, closeAll)
	defer abandon.Stop()
	l.senders.Wait()
	return l.result(measured)
}

// watch opens and closes the measured window, and returns its length.
func (l *load) watch(o Options, began time.Time) time.Duration {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var reported int64
	await := func(d time.Duration) {
		for over := time.After(d); ; {
			select {
			case <-tick.C:
				if acknowledged, _ := l.totals(); o.Progress != nil {
					o.Progress(time.Since(began), acknowledged-reported)
					reported = acknowledged
				}
			case <-over:
				return
			case <-l.ctx.Done():
				return
			}
		}
	}
	opened := began
	if o.Warmup > 0 {
		await(o.Warmup)
		opened = time.Now()
		l.measuring.Store(l.ctx.Err() == nil)
	}
	await(o.Duration)
	l.measuring.Store(false)
	return time.Since(opened)
}

func (s *sender) target() *target { return s.targets[s.turn%len(s.targets)] }

func (s *sender) send() {
	if s.ctx.Err() != nil {
		s.senders.Done()
		return
	}
	s.turn++
	conn, err := s.client.Conn(s.ctx, s.target().Address)
	switch {
	case err == nil:
		s.sent = time.Now()
		client.FillSend(&s.request, s.target().Queue, "", s.body, s.sent)
		conn.Go(&s.request, s.onAnswer)
	case s.ctx.Err() != nil:
		s.senders.Done()
	default:
		s.fail(err)
	}
}

func (s *sender) answered(response *transport.Command, err error) {
	switch {
	case err != nil:
		s.fail(fmt.Errorf("%w from %s", client.ErrNoAnswer, s.target().Address))
	case response.Code != protocol.Success:
		s.fail(&client.Refusal{Code: response.Code, Remark: response.Remark})
	default:
		if s.measuring.Load() {
			s.latencies.add(time.Since(s.sent))
		}
		s.target().acknowledged.Add(1)
		s.send()
	}
}

// maxErrorKinds bounds the table of errors, whose remarks may all differ.
const maxErrorKinds = 16

func (s *sender) fail(err error) {
	s.target().failed.Add(1)
	kind := err.Error()
	if errors.Is(err, client.ErrUnreachable) {
		kind = "cannot connect to " + s.target().Address
	}
	s.mu.Lock()
	if s.errors[kind] == 0 && len(s.errors) >= maxErrorKinds {
		kind = "other errors"
	}
	s.errors[kind]++
	s.mu.Unlock()
	time.AfterFunc(failurePause, s.send)
}

func (l *load) totals() (acknowledged, failed int64) {
	for _, t := range l.targets {
		acknowledged += t.acknowledged.Load()
		failed += t.failed.Load()
	}
	return acknowledged, failed
}

func (l *load) result(measured time.Duration) Result {
	milliseconds := func(quantile float64) float64 {
		return float64(l.latencies.quantile(quantile).Microseconds()) / 1000
	}
	r := Result{
		Queues:            len(l.targets),
		Seconds:           measured.Seconds(),
		MessagesPerSecond: float64(l.latencies.count()) / max(measured, time.Microsecond).Seconds(),
		Latency: Latency{
			P50: milliseconds(0.5), P90: milliseconds(0.9), P99: milliseconds(0.99), P999: milliseconds(0.999), Max: milliseconds(1),
		},
		Errors: l.errors,
	}
	r.Acknowledged, r.Failed = l.totals()
	return r
}
