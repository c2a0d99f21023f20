package e2e

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func init() { features["Trace"] = tracesAreStored }

// tracing is held while a scenario traces: the client has one tracer for the whole
// process, which can point at only one cluster.
var tracing sync.Mutex

func tracesAreStored(s *scenario) {
	s.failover(func() {})
	tracing.Lock()
	s.Cleanup(tracing.Unlock) // after the clients' own cleanup

	config := &primitive.TraceConfig{GroupName: s.topic, NamesrvAddrs: s.cluster.NameServers()}
	s.consume(goclient.Subscription{}, consumer.WithTrace(config))
	p := goclient.Producer(s, s.cluster.NameServers(), producerOptions(producer.WithTrace(config))...)
	s.sendWith(p, s.oneEach("traced"), func(m *primitive.Message) { m.WithKeys([]string{"traced-key"}) })

	harness.Eventually(s, "traces", func() error {
		traces := s.read(protocol.TraceTopic)
		for _, kind := range []string{"Pub", "SubBefore", "SubAfter"} {
			if !slices.ContainsFunc(traces, func(t string) bool { return strings.Contains(t, kind+"\x01") && strings.Contains(t, "traced-key") }) {
				return errors.New("there is none of kind " + kind)
			}
		}
		return nil
	})
}
