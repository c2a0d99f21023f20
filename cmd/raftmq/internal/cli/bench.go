package cli

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/notation"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/tools/bench"
	"github.com/raftmq/raftmq/transport"
)

// Bounds on a run, so that a slip of the hand cannot exhaust this machine's memory.
const (
	maxBenchInFlight      = 100_000
	maxBenchInFlightBytes = 1 << 30
	maxBenchBatch         = 4096
	maxBenchQueues        = 1 << 16
	maxBenchReaders       = 64
	maxBenchPop           = 32
	maxBenchPopped        = 4096 // what one connection may have in flight
)

// readGCPercent keeps a reader, whose heap is small and all garbage, from spending its time on collections.
const readGCPercent = 800

type benchOptions struct {
	bench.Options
	connection         *connection
	out                *printer
	size               int64
	binaryHeader, read bool
}

func benchCommand() *cobra.Command {
	o := benchOptions{size: 1 << 10}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure how fast a broker stores and delivers messages",
		Long: `Send messages singly, with the Java client's headers, keeping a fixed number in
flight. Then check that the queues grew by what was acknowledged, so give it a
topic that nothing else sends to. It works with any Remoting broker.

It exits 1 if a send failed or the check did.`,
		Example: `  raftmq bench
  raftmq bench --in-flight 1 --size 128 --duration 30s
  raftmq bench --rate 5000 --consume        # the time from a send to a consumer
  raftmq bench --read                       # catch up on what earlier runs stored
  raftmq bench --pop 32                     # pop and acknowledge what they stored
  raftmq bench --broker 10.0.0.12:10911     # through one node, such as a follower
  raftmq bench --grpc 127.0.0.1:8081        # as RocketMQ 5's clients send`,
		Args: arguments(0),
		RunE: o.run,
	}
	f := cmd.Flags()
	f.IntVar(&o.InFlight, "in-flight", 512, "sends awaiting an answer at any time, or with --pop messages asked for or unacknowledged")
	f.IntVar(&o.Rate, "rate", 0, "start this many sends a second, and time each from when it was due")
	f.IntVar(&o.Batch, "batch", 1, "messages in each send")
	f.BoolVar(&o.Consume, "consume", false, "follow the queues with a consumer, and time each message's way to it")
	f.StringVar(&o.ConsumeAt, "consume-at", "", "as --consume, but pull from this `HOST:PORT`")
	f.BoolVar(&o.read, "read", false, "send nothing; read the topic from its start, 32 messages a pull, over and over")
	f.IntVar(&o.Pop, "pop", 0, "send nothing; pop what is unread, this many `messages` at a time, and acknowledge each")
	f.Var(&parsedFlag[int64]{target: &o.size, kind: "size", text: "1KiB", parse: notation.ParseSize}, "size", "size of each body")
	durationFlag(cmd, &o.Duration, "duration", 10*time.Second, "how long to measure")
	durationFlag(cmd, &o.Warmup, "warmup", time.Second, "how long to send before measuring")
	f.IntVar(&o.Connections, "connections", 1, "connections to each broker address")
	f.StringVar(&o.Topic, "topic", "bench", "topic to send to; created if it is missing")
	f.IntVar(&o.Queues, "queues", 4, "queues to use under each broker name")
	f.StringVar(&o.Broker, "broker", "", "send everything to this `HOST:PORT`, and ask no name server")
	grpcFlag(cmd, &o.GRPC, "send and receive over gRPC at these `addresses`, of which each connection uses one")
	f.BoolVar(&o.binaryHeader, "binary-header", false, "use the binary header instead of JSON, the stock clients' default")
	o.out = jsonFlag(cmd, "result")
	o.connection = connectionFlags(cmd, defaultTimeout)
	return cmd
}

// sendingFlags shape a load, and so mean nothing to --read.
var sendingFlags = []string{"in-flight", "rate", "batch", "consume", "consume-at", "size"}

// checkPop refuses what --pop has no use for.
func (o *benchOptions) checkPop(cmd *cobra.Command) error {
	others := []string{"rate", "batch", "consume", "consume-at", "size", "connections", "read", "grpc", "warmup", "broker"}
	if i := slices.IndexFunc(others, cmd.Flags().Changed); i >= 0 {
		return usageError("--pop takes each stored message once, over Remoting and by the topic's route, so it takes no --%s", others[i])
	} else if o.Pop < 1 || o.Pop > maxBenchPop {
		return usageError("--pop must be from 1 to %d", maxBenchPop)
	} else if o.InFlight < o.Pop || o.InFlight > maxBenchPopped {
		return usageError("with --pop %d, --in-flight must be from %[1]d to %d", o.Pop, maxBenchPopped)
	}
	return nil
}

func (o *benchOptions) complete(cmd *cobra.Command) (err error) {
	if cmd.Flags().Changed("pop") {
		if err := o.checkPop(cmd); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(sendingFlags, cmd.Flags().Changed); o.read && i >= 0 {
		return usageError("--read sends nothing, so it takes no --%s", sendingFlags[i])
	}
	switch {
	case o.InFlight < 1 || o.InFlight > maxBenchInFlight:
		return usageError("--in-flight must be from 1 to %d", maxBenchInFlight)
	case o.size < 1 || o.size > settings.MaxMessageBytes:
		return usageError("--size must be from 1 byte to %d MiB", settings.MaxMessageBytes>>20)
	case o.Batch < 1 || o.Batch > maxBenchBatch || o.size*int64(o.Batch) > settings.MaxMessageBytes:
		return usageError("--batch must be from 1 to %d, and hold at most %d MiB", maxBenchBatch, settings.MaxMessageBytes>>20)
	case o.size*int64(o.Batch)*int64(o.InFlight) > maxBenchInFlightBytes:
		return usageError("--size times --in-flight is over 1 GiB, with --batch; lower one of them")
	case o.Rate < 0:
		return usageError("--rate must be above zero, or 0 for as fast as answers come")
	case o.read && (o.Connections < 1 || o.Connections > maxBenchReaders):
		return usageError("with --read, --connections must be from 1 to %d", maxBenchReaders)
	case o.Connections < 1 || o.Connections > o.InFlight:
		return usageError("--connections must be from 1 to --in-flight")
	case o.Queues < 1 || o.Queues > maxBenchQueues:
		return usageError("--queues must be from 1 to %d", maxBenchQueues)
	case o.GRPC != nil && (o.Broker != "" || o.ConsumeAt != ""):
		return usageError("--grpc says where the messages go, so it takes no --broker or --consume-at")
	case o.GRPC != nil && o.read && cmd.Flags().Changed("warmup"):
		return usageError("--read with --grpc takes each message once, so it has no --warmup")
	case o.GRPC != nil && o.read && cmd.Flags().Changed("connections"):
		return usageError("--read with --grpc uses one connection, so it takes no --connections")
	case o.Duration == 0:
		return usageError("--duration must be above zero")
	}
	for flag, address := range map[string]*string{"--broker": &o.Broker, "--consume-at": &o.ConsumeAt} {
		if *address == "" {
			continue
		}
		if *address, err = config.WithPort(*address, config.Default().BrokerPort); err != nil {
			return usageError("%s: %w", flag, err)
		}
	}
	o.MessageBytes, o.Consume = int(o.size), o.Consume || o.ConsumeAt != ""
	o.Client, err = o.connection.options()
	if o.binaryHeader {
		o.Client.Encoding = transport.Binary
	}
	return err
}

func (o *benchOptions) run(cmd *cobra.Command, _ []string) error {
	if err := o.complete(cmd); err != nil {
		return err
	}
	o.Progress = func(elapsed time.Duration, acknowledged int64) {
		cmd.PrintErrf("%6s %10s messages/s\n", elapsed.Round(time.Second), humanize.Comma(acknowledged))
	}
	run := bench.Run
	if o.read || o.Pop > 0 {
		run = bench.Read
		defer debug.SetGCPercent(debug.SetGCPercent(readGCPercent))
	}
	result, err := run(cmd.Context(), o.Options)
	if err != nil {
		return err
	}
	err = o.out.show(result, o.table(result))
	switch {
	case len(result.Mismatches) > 0:
		return errors.New("the queues do not hold what was acknowledged")
	case result.Failed > 0:
		return fmt.Errorf("%d sends failed", result.Failed)
	}
	return err
}

func (o *benchOptions) table(r bench.Result) table {
	percentiles := func(l bench.Latency) string {
		return fmt.Sprintf("p50 %.2f, p90 %.2f, p99 %.2f, p99.9 %.2f, max %.2f", l.P50, l.P90, l.P99, l.P999, l.Max)
	}
	rate := humanize.Comma(int64(r.MessagesPerSecond)) + " messages/s"
	if o.Pop > 0 || o.read && o.GRPC != nil {
		requests := map[bool]string{true: "pops", false: "receives"}[o.Pop > 0]
		return table{{"load", fmt.Sprintf("%s with acknowledgements from %d queues, %.1f s", requests, r.Queues, r.Seconds)}, {"rate", rate}, {"batch ms", percentiles(r.Latency)}}
	} else if o.read {
		return table{
			{"load", fmt.Sprintf("%d readers on %d queues, %.1f s", o.Connections*r.Queues, r.Queues, r.Seconds)}, {"rate", rate}, {"pull ms", percentiles(r.Latency)},
		}
	}
	rows := table{
		{"load", fmt.Sprintf("%s messages, %d in flight, %d queues, %.1f s", humanize.IBytes(uint64(o.size)), o.InFlight, r.Queues, r.Seconds)},
		{"rate", fmt.Sprintf("%s, %s/s", rate, humanize.IBytes(uint64(r.MessagesPerSecond*float64(o.size))))},
		{"latency ms", percentiles(r.Latency)},
		{"messages", fmt.Sprintf("%s acknowledged, %s failed, %s stored", humanize.Comma(r.Acknowledged), humanize.Comma(r.Failed), humanize.Comma(r.Stored))},
	}
	if r.Delivery != nil {
		rows = append(rows, []any{"delivery ms", percentiles(*r.Delivery)})
	}
	for _, kind := range slices.Sorted(maps.Keys(r.Errors)) {
		rows = append(rows, []any{"error", fmt.Sprintf("%d times: %s", r.Errors[kind], kind)})
	}
	for _, mismatch := range r.Mismatches {
		rows = append(rows, []any{"MISMATCH", mismatch})
	}
	return rows
}
