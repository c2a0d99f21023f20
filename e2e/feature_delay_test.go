package e2e

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
)

func init() { features["DelayLevels"] = delayedMessagesComeOnceAndNeverEarly }

func delayedMessagesComeOnceAndNeverEarly(s *scenario) {
	c := s.consume(goclient.Subscription{})
	due := map[string]int64{}
	sendEachLevel := func(round string) {
		for level, delay := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 6: 4 * time.Second} {
			for _, body := range s.oneEach(fmt.Sprint(round, "-level", level)) {
				due[body] = time.Now().Add(delay).UnixMilli()
				s.sendWith(s.producer, []string{body}, func(m *primitive.Message) { m.WithDelayTimeLevel(level) })
			}
		}
	}
	sendEachLevel("before")
	c.Await(slices.Collect(maps.Keys(due))...)
	s.failover(func() { sendEachLevel("during") })
	sendEachLevel("after")

	all := slices.Collect(maps.Keys(due))
	c.Await(all...)
	for _, d := range c.Deliveries() {
		require.GreaterOrEqual(s, d.At.UnixMilli(), due[d.Body], d.Body)
	}
	s.requireStoredOnce(all)
}
