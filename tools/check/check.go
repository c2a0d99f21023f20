// Package check runs a verifiable workload against any Remoting cluster, and records its history.
package check

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
	"github.com/raftmq/raftmq/transport"
)

// The parts of the workload that can be left out.
const (
	Timers       = "timers"
	Transactions = "transactions"
	Locks        = "locks"
)

const (
	queuesPerBroker   = 2
	producersPerQueue = 3
	// maxBrokers and maxReplicas bound the clients that a name server's answer can start.
	maxBrokers  = 64
	maxReplicas = 32
	// errorPause keeps a cluster that is down from being flooded.
	errorPause = 50 * time.Millisecond
)

// Options describe a run.
type Options struct {
	Client client.Options
	// Rate is the most messages a second that all producers send together.
	Rate int
	// AnyNode spreads requests over all replicas. Otherwise only pulls go beyond the one in the routes.
	AnyNode bool
	Skip    []string
	// Expiring and Replicas are as in history.History.
	Expiring bool
	Replicas int
	// Settle bounds each wait for the cluster: to make the topic, to fire the last timers, and to be read.
	Settle time.Duration
}

// Run is a workload that is going on.
type Run struct {
	*recorder
	options Options
	// name is that of the run's topic and consumer group.
	name   string
	client *client.Client
	routes *routes
	queues []history.Queue
	// offsets has an entry for each of the queues.
	offsets map[history.Queue]*unusedOffsets
	serial  atomic.Int64 // for names that must not repeat

	writers, readers *crew
}

// crew is goroutines that stop together. They finish the call that they are making.
type crew struct {
	context.Context
	cancel  context.CancelFunc
	members sync.WaitGroup
}

func newCrew() *crew {
	ctx, cancel := context.WithCancel(context.Background())
	return &crew{Context: ctx, cancel: cancel}
}

func (c *crew) stop() {
	c.cancel()
	c.members.Wait()
}

func (c *crew) Go(work func()) { c.members.Go(work) }

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Start creates a topic of its own under every broker name, and sets the clients going. End the run
// with Finish or Abandon.
func Start(ctx context.Context, options Options) (*Run, error) {
	r := &Run{recorder: newRecorder(), options: options, name: "raftmq-check-" + strings.ToLower(rand.Text()[:8]), client: client.New(options.Client)}
	r.history.Expiring, r.history.Replicas = options.Expiring, options.Replicas
	r.routes = newRoutes(options.Client, r.noteLeader)
	r.writers, r.readers = newCrew(), newCrew()
	if err := r.prepare(ctx); err != nil {
		r.Abandon()
		if len(r.queues) > 0 {
			_ = r.Remove(context.WithoutCancel(ctx)) // the cluster is not well, so it may stay
		}
		return nil, err
	}
	r.offsets = map[history.Queue]*unusedOffsets{}
	for _, q := range r.queues {
		r.offsets[q] = new(unusedOffsets)
	}
	r.readers.Go(r.followReplicas)
	for i, q := range r.queues {
		for p := range producersPerQueue {
			r.writers.Go(func() { r.produce(i*producersPerQueue+p+1, q) })
		}
		for range 2 {
			r.writers.Go(func() { r.commitAndRead(q) })
			if r.does(Locks) && q.ID == 0 {
				r.writers.Go(func() { r.contend(q) })
			}
		}
	}
	return r, nil
}

func (r *Run) does(part string) bool { return !slices.Contains(r.options.Skip, part) }

func (r *Run) prepare(ctx context.Context) error {
	if err := r.routes.refresh(ctx); err != nil {
		return err
	}
	brokers := r.routes.brokers()
	if len(brokers) == 0 || len(brokers) > maxBrokers {
		return fmt.Errorf("the name server lists %d broker names; a check needs 1 to %d", len(brokers), maxBrokers)
	}
	for _, broker := range brokers {
		if err := r.persist(ctx, func() error { return r.create(ctx, broker) }); err != nil {
			return fmt.Errorf("create topic and group %s on %q: %w", r.name, broker, err)
		}
		for id := range queuesPerBroker {
			r.queues = append(r.queues, history.Queue{Broker: broker, ID: id})
		}
	}
	return nil
}

func (r *Run) create(ctx context.Context, broker string) error {
	if err := r.routes.refresh(ctx); err != nil {
		return err
	}
	address := r.routes.replicas(broker)[0]
	if err := r.client.PutTopic(ctx, address, r.name, queuesPerBroker); err != nil {
		return err
	}
	return r.client.PutGroup(ctx, address, r.name)
}

// persist repeats an attempt until it succeeds, or the time to settle is up.
func (r *Run) persist(ctx context.Context, attempt func() error) error {
	for began := time.Now(); ; {
		if err := attempt(); err == nil || time.Since(began) > r.options.Settle || !pause(ctx, errorPause) {
			return err
		}
	}
}

// Topic returns the name of the run's topic and consumer group.
func (r *Run) Topic() string { return r.name }

// Finish stops the load, reads every replica to its end, and returns the history.
func (r *Run) Finish(ctx context.Context) *history.History {
	defer r.Abandon()
	r.writers.stop()
	for began := time.Now(); r.awaitsTimers() && time.Since(began) < longestDelay+r.options.Settle && pause(ctx, errorPause); {
	}
	r.readers.stop()
	r.scanAll(ctx)
	return r.history
}

// Abandon ends the run at once.
func (r *Run) Abandon() {
	r.writers.cancel()
	r.readers.cancel()
	r.client.Close()
	r.writers.stop()
	r.readers.stop()
	r.client.Close()
	r.routes.close()
}

// Remove deletes the topic and the consumer group of a run that has ended.
func (r *Run) Remove(ctx context.Context) error {
	defer r.client.Close()
	for _, broker := range r.routes.brokers() {
		address := r.routes.replicas(broker)[0]
		for _, request := range []*transport.Command{
			client.NewRequest(protocol.DeleteTopic, "topic", r.name),
			client.NewRequest(protocol.DeleteTopic, "topic", protocol.RetryTopicPrefix+r.name),
			client.NewRequest(protocol.DeleteConsumerGroup, "groupName", r.name, "cleanOffset", true),
		} {
			if _, err := r.client.Call(ctx, address, request); err != nil {
				return err
			}
		}
	}
	_, err := r.client.AskNameServer(ctx, client.NewRequest(protocol.DeleteTopicInNameServer, "topic", r.name))
	return err
}

// at returns a queue as one address serves it.
func (r *Run) at(q history.Queue, address string) client.Queue {
	return client.Queue{Topic: r.name, Broker: q.Broker, ID: q.ID, Address: address}
}

// ask makes one call for a writer, at an address that has not failed lately.
func (r *Run) ask(q history.Queue, do func(context.Context, client.Queue) error) history.Call {
	address := r.routes.pick(q.Broker, r.options.AnyNode)
	call := r.timed(address, func() error { return do(context.Background(), r.at(q, address)) })
	if call.Outcome == history.Unknown || call.Outcome == history.Unsent {
		r.routes.shun(address)
	}
	return call
}
