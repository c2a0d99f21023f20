// Package figures measures a deployment's figures on real processes. It holds only benchmarks:
//
//	go test -tags haproxy,root -bench . -timeout 30m ./e2e/figures
//
// Each chooses its own size and number of samples. With -short they are small enough only to show
// that it runs. At full size they need 20 GB in the temporary folder, and free it again.
package figures

import (
	"bytes"
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

const (
	topic = "figures"
	mb    = 1_000_000
	gb    = 1000 * mb
)

func TestMain(m *testing.M) {
	if err := flag.Set("test.benchtime", "1x"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// sized returns full, or small under -short.
func sized[T any](full, small T) T {
	if testing.Short() {
		return small
	}
	return full
}

// report gives a figure in place of the time that the whole benchmark took.
func report(b *testing.B, value float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// reportSpread gives the median, two high percentiles and the maximum, by nearest rank.
func reportSpread(b *testing.B, samples []time.Duration) {
	slices.Sort(samples)
	for unit, percent := range map[string]int{"median-ms": 50, "p90-ms": 90, "p99-ms": 99, "max-ms": 100} {
		report(b, milliseconds(samples[(len(samples)*percent+99)/100-1]), unit)
	}
}

// send stores one message in the first queue, on any goroutine.
func send(conn *harness.Conn, body []byte) error {
	request := harness.SendRequest(topic, 0, "", "")
	request.Body = body
	return do(conn, request)
}

func do(conn *harness.Conn, request *transport.Command) error {
	response, err := conn.Try(request)
	if err == nil && response.Code != protocol.Success {
		err = fmt.Errorf("code %d: %s", response.Code, response.Remark)
	}
	return err
}

// fill stores that many bytes of bodies in the first group, and returns the number of messages.
func fill(b *testing.B, n *harness.Node, total, messageBytes int64) int64 {
	conn, body := n.Broker(0), bytes.Repeat([]byte{'.'}, int(messageBytes))
	repeat(b, total/messageBytes, min(256, 8*mb/messageBytes), func() error { return send(conn, body) })
	return total / messageBytes
}

// repeat makes count calls, that many at once.
func repeat(b *testing.B, count, atOnce int64, call func() error) {
	var callers errgroup.Group
	var started atomic.Int64
	for range atOnce {
		callers.Go(func() (err error) {
			for err == nil && started.Add(1) <= count {
				err = call()
			}
			return err
		})
	}
	require.NoError(b, callers.Wait())
}

// timeToReady starts the nodes together. It polls more finely than the harness does.
func timeToReady(b *testing.B, nodes ...*harness.Node) time.Duration {
	began := time.Now()
	for _, n := range nodes {
		n.Launch()
	}
	for _, n := range nodes {
		for n.Ready() != nil {
			require.True(b, n.Running() && time.Since(began) < harness.Patience, "%s did not get ready", n.Name)
			time.Sleep(2 * time.Millisecond)
		}
	}
	return time.Since(began)
}
