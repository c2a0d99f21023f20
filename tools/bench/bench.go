// Package bench measures how fast a broker stores and delivers messages, and
// checks afterwards that it has what it acknowledged.
package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/tools/client"
)

const pollInterval = 100 * time.Millisecond

// Options describe a run.
type Options struct {
	Client client.Options
	// Broker, if set, takes every send, and no name server is asked.
	Broker string
	// GRPC, if set, are the addresses that take the sends and receives. The rest still goes over Remoting.
	GRPC  []string
	Topic string
	// Queues is how many queues of each broker name are used, and created if the topic is missing.
	Queues int

	InFlight int
	// Rate, unless 0, is the sends to start each second, as far as InFlight allows. Latency then
	// counts from the time at which a send was due.
	Rate int
	// Batch, if above 1, is the messages in each send.
	Batch int
	// Pop, unless 0, has Read pop that many messages at a time, with InFlight of them asked for or unacknowledged.
	Pop int
	// Consume has a consumer follow every queue, at ConsumeAt if that is set.
	Consume   bool
	ConsumeAt string
	// Connections is the number to each broker address.
	Connections  int
	MessageBytes int
	// Warmup comes before Duration, and counts only towards the final check.
	Warmup, Duration time.Duration
	// Progress, if set, hears once a second how many messages were acknowledged in it.
	Progress func(elapsed time.Duration, acknowledged int64)
}

// Result is the outcome of a run.
type Result struct {
	Queues int `json:"queues"`
	// Seconds and the figures down to Delivery leave out the warm-up.
	Seconds           float64 `json:"seconds"`
	MessagesPerSecond float64 `json:"messagesPerSecond"`
	Latency           Latency `json:"latencyMs"`
	// Delivery is the time from a send until the consumer has it.
	Delivery *Latency `json:"deliveryMs,omitempty"`

	Acknowledged int64            `json:"acknowledged"`
	Failed       int64            `json:"failed"`
	Errors       map[string]int64 `json:"errors,omitempty"`
	// Stored is how much the queues grew.
	Stored int64 `json:"stored"`
	// Mismatches names each queue that grew by less than was acknowledged, or by more than was sent,
	// or whose consumer did not get all of that.
	Mismatches []string `json:"mismatches,omitempty"`
}

// Latency is the time that requests took, in milliseconds, to within 1%.
type Latency struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
	Max  float64 `json:"max"`
}

// Run sends until the duration is over or ctx ends, then checks the queues.
// Failed sends and mismatches are part of the result, not errors.
func Run(ctx context.Context, o Options) (Result, error) {
	admin := client.New(o.Client)
	defer admin.Close()
	targets, err := findTargets(ctx, admin, o)
	if err != nil {
		return Result{}, err
	}
	l := newLoad(o, targets)
	var consuming *consumers
	if o.Consume && o.GRPC != nil {
		if _, err := joinGroup(ctx, admin, targets[0].queues, true); err != nil {
			return Result{}, err
		}
	}
	if o.Consume {
		consuming = startConsumers(o, l)
		defer consuming.stop()
	}
	result, err := l.generate(ctx)
	if err != nil {
		return result, err
	}
	err = check(context.WithoutCancel(ctx), admin, o, targets, &result)
	if consuming != nil {
		consuming.finish(&result)
	}
	return result, err
}

func findTargets(ctx context.Context, admin *client.Client, o Options) (targets []*target, err error) {
	queues, err := findQueues(ctx, admin, o)
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		targets = append(targets, &target{queues: []client.Queue{q}})
	}
	if o.GRPC != nil {
		targets = []*target{{queues: queues}}
	}
	return targets, each(targets, func(t *target) (err error) {
		t.before, err = sumOfEnds(ctx, admin, o, t)
		return err
	})
}

// each overlaps the requests for many queues.
func each(targets []*target, do func(*target) error) error {
	var running errgroup.Group
	running.SetLimit(64)
	for _, t := range targets {
		running.Go(func() error {
			if err := do(t); err != nil {
				return fmt.Errorf("%s: %w", t, err)
			}
			return nil
		})
	}
	return running.Wait()
}

// findQueues creates the topic if it is missing, and never changes one that exists.
func findQueues(ctx context.Context, admin *client.Client, o Options) ([]client.Queue, error) {
	if o.Broker != "" {
		queues := make([]client.Queue, o.Queues)
		for id := range queues {
			queues[id] = client.Queue{Topic: o.Topic, ID: id, Address: o.Broker}
		}
		return queues, ensureTopic(ctx, admin, o, o.Broker)
	}
	queues, err := admin.WriteQueues(ctx, o.Topic)
	if errors.Is(err, client.ErrNoTopic) {
		queues, err = createEverywhere(ctx, admin, o)
	}
	queues = slices.DeleteFunc(queues, func(q client.Queue) bool { return q.ID >= o.Queues && o.GRPC == nil })
	// Neighbours then belong to different brokers.
	slices.SortStableFunc(queues, func(a, b client.Queue) int { return a.ID - b.ID })
	return queues, err
}

func createEverywhere(ctx context.Context, admin *client.Client, o Options) (queues []client.Queue, err error) {
	brokers, err := admin.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	if len(brokers) == 0 {
		return nil, errors.New("the name server knows of no broker")
	}
	for name, replicas := range brokers {
		address := replicas[0]
		if err := ensureTopic(ctx, admin, o, address); err != nil {
			return nil, err
		}
		for id := range o.Queues {
			queues = append(queues, client.Queue{Topic: o.Topic, Broker: name, ID: id, Address: address})
		}
	}
	return queues, nil
}

func ensureTopic(ctx context.Context, admin *client.Client, o Options, address string) error {
	exists, err := admin.HasTopic(ctx, address, o.Topic)
	if err == nil && !exists {
		err = admin.PutTopic(ctx, address, o.Topic, o.Queues)
	}
	if err != nil {
		return fmt.Errorf("prepare topic %q on %s: %w", o.Topic, address, err)
	}
	return nil
}

// check compares each queue's growth with what was sent to it. It allows the
// broker one timeout in all, since RocketMQ fills its queues after it acknowledges.
func check(ctx context.Context, admin *client.Client, o Options, targets []*target, result *Result) error {
	deadline := time.Now().Add(o.Client.Timeout)
	err := each(targets, func(t *target) (err error) {
		t.grown, err = growth(ctx, admin, o, t)
		for (err != nil || t.grown < t.acknowledged.Load()) && time.Now().Before(deadline) {
			time.Sleep(pollInterval)
			t.grown, err = growth(ctx, admin, o, t)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("check %w", err)
	}
	for _, t := range targets {
		result.Stored += t.grown
		if acknowledged, failed := t.acknowledged.Load(), t.failed.Load(); t.grown < acknowledged || t.grown > acknowledged+failed {
			result.Mismatches = append(result.Mismatches,
				fmt.Sprintf("%s grew by %d, but %d sends were acknowledged and %d failed", t, t.grown, acknowledged, failed))
		}
	}
	return nil
}

func growth(ctx context.Context, admin *client.Client, o Options, t *target) (int64, error) {
	ends, err := sumOfEnds(ctx, admin, o, t)
	return ends - t.before, err
}

// sumOfEnds follows a broker name that has moved to another address during the run.
func sumOfEnds(ctx context.Context, admin *client.Client, o Options, t *target) (sum int64, _ error) {
	for _, q := range t.queues {
		after, err := admin.MaxOffset(ctx, q)
		if err != nil && o.Broker == "" {
			if brokers, _ := admin.Replicas(ctx); brokers[q.Broker] != nil {
				q.Address = brokers[q.Broker][0]
				after, err = admin.MaxOffset(ctx, q)
			}
		}
		if err != nil {
			return 0, err
		}
		sum += after
	}
	return sum, nil
}
