package e2e

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func init() { features["ResetOffset"] = groupsMoveToATime }

// The Go client has no call that resets offsets, so the request is made raw.
func groupsMoveToATime(s *scenario) {
	early, late := s.oneEach("early"), s.oneEach("late")
	s.send(early)
	time.Sleep(2 * time.Millisecond) // store times are in milliseconds
	between := time.Now().UnixMilli()
	s.send(late)
	online := s.consume(goclient.Subscription{Group: s.topic + "-online"})
	online.Await(slices.Concat(early, late)...)

	reset := func(group string, to int64) {
		for i := range s.cluster.Groups() {
			s.cluster.Live()[0].Broker(i).Do(harness.Request(protocol.ResetOffset,
				harness.Fields{"topic": s.topic, "group": s.topic + group, "timestamp": to, "isForce": true}, nil))
		}
	}
	for i := range s.cluster.Groups() {
		for queue := range 2 {
			s.cluster.Leader(i).Broker(i).CommitOffset(s.topic+"-offline", s.topic, queue, 2)
		}
	}
	s.failover(func() { reset("-offline", between) })
	reset("-online", between)

	offline := s.consume(goclient.Subscription{Group: s.topic + "-offline"})
	offline.Await(late...)
	require.Equal(s, late, offline.Bodies())
	harness.Eventually(s, "the running consumer to go back", func() error {
		if i := slices.IndexFunc(late, func(body string) bool { return online.Count(body) < 2 }); i >= 0 {
			return fmt.Errorf("%s came only once", late[i])
		}
		return nil
	})
	for _, body := range early {
		require.Equal(s, 1, online.Count(body), body)
	}
}
