package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/tools/client"
	"github.com/raftmq/raftmq/transport"
)

// failurePause keeps a broker that is down from being flooded with retries.
const failurePause = 100 * time.Millisecond

// target is a queue and what has been sent to it. Over gRPC the broker picks the queue, so one target has them all.
type target struct {
	queues                          []client.Queue
	before, grown                   int64
	acknowledged, failed, delivered atomic.Int64
}

func (t *target) String() string {
	if len(t.queues) > 1 {
		return "the topic"
	}
	return "queue " + t.queues[0].String()
}

// load sends messages. Without a rate it is a closed loop: each answer starts the next send, from
// the goroutine that read it, so the generator costs no goroutine or timer per message.
type load struct {
	Options
	ctx       context.Context // ends when no more is to be sent
	began     time.Time
	targets   []*target
	turn      atomic.Uint64 // goes round the targets, as a producer does
	body      []byte
	senders   sync.WaitGroup // those with a send in flight
	idle      chan *sender   // the others, at a fixed rate
	measuring atomic.Bool
	latencies histogram

	mu     sync.Mutex
	errors map[string]int64
}

// sender keeps one send in flight.
type sender struct {
	*load
	client   *client.Client
	grpc     *client.GRPC  // in its place
	turns    chan struct{} // has it make one send
	target   *target
	request  transport.Command
	batch    []byte
	due      time.Time
	onAnswer func(*transport.Command, error) // s.answered, allocated once
}

func newLoad(o Options, targets []*target) *load {
	o.Batch = max(o.Batch, 1)
	l := &load{Options: o, began: time.Now(), targets: targets, body: make([]byte, o.MessageBytes), errors: map[string]int64{}}
	_, _ = rand.Read(l.body) // never fails
	return l
}

func (l *load) generate(ctx context.Context) (_ Result, err error) {
	sending, stop := context.WithCancel(ctx)
	defer stop()
	clients, overGRPC := make([]*client.Client, l.Connections), make([]*client.GRPC, l.Connections)
	for i := range clients {
		if clients[i] = client.New(l.Client); l.GRPC != nil {
			first := i % len(l.GRPC)
			if overGRPC[i], err = client.NewGRPC(slices.Concat(l.GRPC[first:], l.GRPC[:first]), l.Client); err != nil {
				return Result{}, err
			}
			defer overGRPC[i].Close()
		}
	}
	closeAll := func() {
		for _, c := range clients {
			c.Close()
		}
	}
	defer closeAll()

	l.ctx, l.idle = sending, make(chan *sender, l.InFlight)
	l.measuring.Store(l.Warmup == 0)
	l.senders.Add(l.InFlight)
	finished := make(chan struct{})
	defer close(finished)
	for i := range l.InFlight {
		s := &sender{load: l, client: clients[i%len(clients)], grpc: overGRPC[i%len(clients)]}
		if s.onAnswer = s.answered; s.grpc != nil {
			s.turns = make(chan struct{}, 1)
			go s.sendEachOverGRPC(finished)
		}
		s.next()
	}
	if l.Rate > 0 {
		l.senders.Go(l.pace)
	}
	measured := l.watch()
	stop()
	abandon := time.AfterFunc(l.Client.Timeout, closeAll)
	defer abandon.Stop()
	l.senders.Wait()
	return l.result(measured), nil
}

// pace starts each send when it is due, or as soon after as a sender is free.
func (l *load) pace() {
	start := time.Now()
	for n := 0; l.ctx.Err() == nil; n++ {
		due := start.Add(time.Duration(float64(n) / float64(l.Rate) * float64(time.Second)))
		time.Sleep(time.Until(due))
		select {
		case s := <-l.idle:
			l.senders.Add(1)
			s.send(due)
		case <-l.ctx.Done():
		}
	}
}

// watch opens and closes the measured window, and returns its length.
func (l *load) watch() time.Duration {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var reported int64
	await := func(d time.Duration) {
		for over := time.After(d); ; {
			select {
			case <-tick.C:
				if acknowledged, _ := l.totals(); l.Progress != nil {
					l.Progress(time.Since(l.began), acknowledged-reported)
					reported = acknowledged
				}
			case <-over:
				return
			case <-l.ctx.Done():
				return
			}
		}
	}
	opened := l.began
	if l.Warmup > 0 {
		await(l.Warmup)
		opened = time.Now()
		l.measuring.Store(l.ctx.Err() == nil)
	}
	await(l.Duration)
	l.measuring.Store(false)
	return time.Since(opened)
}

// next follows the end of a send.
func (s *sender) next() {
	if s.Rate == 0 && s.ctx.Err() == nil {
		s.send(time.Now())
		return
	}
	s.idle <- s
	s.senders.Done()
}

func (s *sender) send(due time.Time) {
	s.target, s.due = s.targets[s.turn.Add(1)%uint64(len(s.targets))], due
	if s.grpc != nil {
		s.turns <- struct{}{}
		return
	}
	conn, err := s.client.Conn(s.ctx, s.target.queues[0].Address)
	switch {
	case err == nil:
		s.fill()
		conn.Go(s.client.Signed(&s.request), s.onAnswer)
	case s.ctx.Err() != nil:
		s.next()
	default:
		s.fail(err)
	}
}

func (s *sender) fill() {
	var properties record.Properties
	if s.Consume && s.measuring.Load() {
		properties = properties.With(dueProperty, strconv.FormatInt(int64(s.due.Sub(s.began)), 10))
	}
	if s.Batch == 1 {
		client.FillSend(&s.request, s.target.queues[0], properties, s.body, s.due)
		return
	}
	s.batch = s.batch[:0]
	for range s.Batch {
		s.batch = client.AppendToBatch(s.batch, properties, s.body, s.due)
	}
	client.FillBatch(&s.request, s.target.queues[0], s.batch, s.due)
}

func (s *sender) answered(response *transport.Command, err error) {
	switch {
	case err != nil:
		s.fail(fmt.Errorf("%w from %s", client.ErrNoAnswer, s.target.queues[0].Address))
	case response.Code != protocol.Success:
		s.fail(&client.Refusal{Code: response.Code, Remark: response.Remark})
	default:
		s.succeed()
	}
}

func (s *sender) succeed() {
	if s.measuring.Load() {
		s.latencies.add(time.Since(s.due))
	}
	s.target.acknowledged.Add(int64(s.Batch))
	s.next()
}

// maxErrorKinds bounds the table of errors, whose remarks may all differ.
const maxErrorKinds = 16

func (s *sender) fail(err error) {
	s.target.failed.Add(int64(s.Batch))
	kind := err.Error()
	if errors.Is(err, client.ErrUnreachable) {
		kind = "cannot connect to " + s.target.queues[0].Address
	}
	s.mu.Lock()
	if s.errors[kind] == 0 && len(s.errors) >= maxErrorKinds {
		kind = "other errors"
	}
	s.errors[kind]++
	s.mu.Unlock()
	time.AfterFunc(failurePause, s.next)
}

func (l *load) totals() (acknowledged, failed int64) {
	for _, t := range l.targets {
		acknowledged += t.acknowledged.Load()
		failed += t.failed.Load()
	}
	return acknowledged, failed
}

func (l *load) result(measured time.Duration) Result {
	r := Result{
		Queues:            len(l.targets) * len(l.targets[0].queues),
		Seconds:           measured.Seconds(),
		MessagesPerSecond: float64(l.latencies.count()) * float64(l.Batch) / max(measured, time.Microsecond).Seconds(),
		Latency:           l.latencies.summary(),
		Errors:            l.errors,
	}
	r.Acknowledged, r.Failed = l.totals()
	return r
}
