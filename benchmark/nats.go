package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const stream = "bench"

// natsServers is three JetStream servers with one file-backed stream on all of them.
type natsServers struct{ syncAlways bool }

func (s natsServers) start(ctx context.Context, f *fleet) (cluster, error) {
	sync := ""
	if s.syncAlways {
		sync = ", sync_interval: always"
	}
	for node := range 3 {
		file, err := f.write(fmt.Sprint(node, ".conf"), fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream {store_dir: n%[1]d%[3]s}\n"+
			"cluster {name: bench, listen: %q, routes: [\"nats://%s\", \"nats://%s\", \"nats://%s\"]}\n",
			node, address(node), sync, address(10+node), address(10), address(11), address(12)))
		if err == nil {
			err = f.start(built("nats-server"), "--config", file)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, eventually(ctx, func() error {
		_, err := onJetStream(func(js nats.JetStreamContext) (*nats.StreamInfo, error) {
			return js.AddStream(&nats.StreamConfig{Name: stream, Replicas: 3, Storage: nats.FileStorage})
		})
		return err
	})
}

func (natsServers) run(ctx context.Context, w workload) (figures, error) {
	if !w.plainSends() {
		return figures{}, errors.ErrUnsupported
	}
	before, err := streamInfo()
	if err != nil {
		return figures{}, err
	}
	leader, err := strconv.Atoi(strings.TrimPrefix(before.Cluster.Leader, "n"))
	if err != nil {
		return figures{}, fmt.Errorf("the stream has no leader: %w", err)
	}
	latencies, acknowledged, err := publish(ctx, address(leader), w)
	if err != nil {
		return figures{}, err
	}
	after, err := streamInfo()
	if err != nil {
		return figures{}, err
	}
	if grown := after.State.Msgs - before.State.Msgs; grown != acknowledged || len(latencies) == 0 {
		return figures{}, fmt.Errorf("the stream grew by %d messages, and %d were acknowledged", grown, acknowledged)
	}
	slices.Sort(latencies)
	percentile := func(p int) float64 { return latencies[len(latencies)*p/100].Seconds() * 1000 }
	return figures{rate: float64(len(latencies)) / w.duration.Seconds(), p50: percentile(50), p99: percentile(99), messages: float64(acknowledged)}, nil
}

func streamInfo() (*nats.StreamInfo, error) {
	return onJetStream(func(js nats.JetStreamContext) (*nats.StreamInfo, error) { return js.StreamInfo(stream) })
}

func onJetStream(call func(nats.JetStreamContext) (*nats.StreamInfo, error)) (*nats.StreamInfo, error) {
	conn, err := nats.Connect(address(0))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	js, err := conn.JetStream(nats.MaxWait(2 * time.Second))
	if err != nil {
		return nil, err
	}
	return call(js)
}

// publish is the closed loop of `raftmq bench`: each answer starts the next send, on one connection
// to the leader. It bypasses the client's futures, which would cost NATS some CPU.
func publish(ctx context.Context, leader string, w workload) (latencies []time.Duration, acknowledged uint64, err error) {
	conn, err := nats.Connect(leader)
	if err != nil {
		return nil, 0, err
	}
	defer conn.Close()
	answers := make(chan *nats.Msg, w.inFlight)
	if _, err := conn.ChanSubscribe("ack.*", answers); err != nil {
		return nil, 0, err
	}
	body := make([]byte, messageBytes)
	_, _ = rand.Read(body) // never fails
	sent := map[string]time.Time{}
	send := func(inbox string) error {
		sent[inbox] = time.Now()
		return conn.PublishRequest(stream, inbox, body)
	}
	for i := 0; i < w.inFlight && err == nil; i++ {
		err = send(fmt.Sprint("ack.", i))
	}
	opens := time.Now().Add(w.leadIn())
	closes := opens.Add(w.duration)
	ctx, cancel := context.WithDeadline(ctx, closes.Add(patience))
	defer cancel()
	for len(sent) > 0 && err == nil {
		select {
		case <-ctx.Done():
			return nil, 0, fmt.Errorf("%d sends have no answer: %w", len(sent), ctx.Err())
		case answer := <-answers:
			if len(answer.Data) == 0 || bytes.Contains(answer.Data, []byte(`"error"`)) {
				return nil, 0, fmt.Errorf("a send failed: %q %v", answer.Data, answer.Header)
			}
			acknowledged++
			now := time.Now()
			if now.After(closes) {
				delete(sent, answer.Subject)
				continue
			}
			if now.After(opens) {
				latencies = append(latencies, now.Sub(sent[answer.Subject]))
			}
			err = send(answer.Subject)
		}
	}
	return latencies, acknowledged, err
}
