package grpc

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/transaction"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	// Beyond maxTelemetry streams, a node takes more only from connections that have fewer than fewTelemetry.
	maxTelemetry, maxConnectionTelemetry, fewTelemetry = 50_000, 2000, 2
	// A client queues up to maxChecks, and takes no more once they have maxCheckBytes.
	maxChecks, maxCheckBytes = 512, 1 << 20
	// renewInterval keeps a stream's client registered, since a proxy may take its heartbeats to other nodes.
	renewInterval = 40 * time.Second
)

// checkQueue has the checks that wait for any of a client's Telemetry streams.
type checkQueue struct {
	checks         chan *transaction.Check
	bytes, streams atomic.Int64
}

var errNoStream = errors.New("the producer has no Telemetry stream, or is slow to read it")

// CheckTransaction fails without a stream, so that the check does not count.
func (c *client) CheckTransaction(check *transaction.Check, _ record.Record) error {
	if queue := c.checks.Load(); queue != nil && queue.streams.Load() > 0 && queue.bytes.Load() < maxCheckBytes {
		select {
		case queue.checks <- check:
			queue.bytes.Add(int64(len(check.Record)))
			return nil
		default:
		}
	}
	return errNoStream
}

// telemetry answers each of a client's Settings, and passes on the checks of its transactions. It leaves it
// to most clients to end the stream: Node.js opens another even while it shuts down, and then never exits.
func telemetry(c *call) error {
	total, own := c.server.telemetryCount.Add(1), c.conn.telemetryCount.Add(1)
	defer c.server.telemetryCount.Add(-1)
	defer c.conn.telemetryCount.Add(-1)
	if own > maxConnectionTelemetry || total > maxTelemetry && own > fewTelemetry {
		return core.Busy.Errorf("this connection has %d Telemetry streams, and the node %d; open one for each client", own-1, total-1)
	}
	c.client.checks.CompareAndSwap(nil, &checkQueue{checks: make(chan *transaction.Check, maxChecks)})
	queue := c.client.checks.Load()
	queue.streams.Add(1)
	defer queue.streams.Add(-1)
	c.Held = true
	_ = c.count(0)
	renew := time.NewTicker(renewInterval)
	defer renew.Stop()
	for arrived := awaitSize(framesOf(c.stream)); ; {
		terminations := c.conn.terminations.Next()
		if c.client.forgetsItsStream() {
			return nil
		}
		var err error
		select {
		case <-terminations:
		case next := <-arrived:
			if err = next.err; errors.Is(err, io.EOF) || c.ctx.Err() != nil {
				return nil
			} else if err == nil {
				err = c.inStream(func() error { return c.serveCommand(next.size) })
			}
			if err == nil {
				arrived = awaitSize(framesOf(c.stream))
			}
		case check := <-queue.checks:
			c.sendCheck(check)
			queue.bytes.Add(-int64(len(check.Record)))
		case <-renew.C:
			c.client.touch()
			_ = c.inStream(func() error { return c.register(nil) }) // a refusal shows in the client's other calls
		case <-c.server.stopping:
			return errStopping
		}
		if err != nil {
			return err
		}
	}
}

// forgetsItsStream is true for a Java client that is shutting down. If its stream broke in the second
// before, it opens another, and then waits for ever for that one to end.
func (c *client) forgetsItsStream() bool {
	terminated := c.conn.terminated.Load()
	return c.language == java && terminated != nil && *terminated == c.key
}

type arrival struct {
	size int
	err  error
}

// awaitSize is nextSize in the background, which ends with the stream.
func awaitSize(from frames) <-chan arrival {
	arrived := make(chan arrival, 1)
	go func() {
		size, err := nextSize(from)
		arrived <- arrival{size, err}
	}()
	return arrived
}

// inStream serves one request of a stream, with the rights that its user has now.
func (c *call) inStream(serve func() error) error {
	defer func() {
		c.releaseRequest()
		_ = c.count(0)
		c.Held = true
	}()
	if err := c.begin(); err != nil {
		return err
	}
	return serve()
}

// serveCommand ignores all but Settings, since the rest answer questions that this node never asks.
func (c *call) serveCommand(size int) error {
	var command pb.TelemetryCommand
	defer c.conn.watch(nil)()
	if err := c.read(size, &command); err != nil || command.GetSettings() == nil {
		return err
	}
	if err := c.completeSettings(command.GetSettings()); err != nil {
		return err
	}
	setStatus(&command, statusOK)
	_ = c.conn.send(c.stream, &command, proto.Size(&command)) // a client that has left ends the stream
	return nil
}

// sendCheck may fail, and the producer is then asked again after the usual time.
func (c *call) sendCheck(check *transaction.Check) {
	half := record.Record(check.Record)
	release, err := c.admit(c.conn.leaving, core.Delivering, c.deliveryBytes(half))
	if err != nil {
		return
	}
	defer release()
	message, err := c.delivered(half, &pb.Resource{Name: half.Topic()})
	if err != nil {
		return
	}
	id := seal(&transactionID{check.Group, check.Half}, c.ClusterID(), half.Topic(), message.SystemProperties.MessageId)
	defer c.conn.watch(func() bool { return c.Crowded(core.Delivering) })()
	_ = c.conn.send(c.stream, &pb.TelemetryCommand{Status: statusOK, Command: &pb.TelemetryCommand_RecoverOrphanedTransactionCommand{
		RecoverOrphanedTransactionCommand: &pb.RecoverOrphanedTransactionCommand{Message: message, TransactionId: id},
	}}, min(len(half), streamWindow))
}
