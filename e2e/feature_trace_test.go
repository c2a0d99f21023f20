package e2e

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func init() { features["Trace"] = tracesAreStored }

func tracesAreStored(s *scenario) {
	client := harness.Command(s, harness.Build(s, "./e2e/internal/tracingclient"), append([]string{s.topic}, s.cluster.NameServers()...)...)
	require.NoError(s, client.Start())
	defer func() {
		_ = client.Process.Kill()
		_ = client.Wait()
	}()
	awaitTraces(s)
	s.failover(func() {})
	awaitTraces(s)
}

// awaitTraces waits for traces of each kind about messages that are sent from now on.
func awaitTraces(s *scenario) {
	since := time.Now().Format("20060102150405.000")
	harness.Eventually(s, "traces", func() error {
		traces := s.read(protocol.TraceTopic)
		for _, kind := range []string{"Pub", "SubBefore", "SubAfter"} {
			pattern := regexp.MustCompile(kind + `\x01[^\x02]*traced-at-([0-9.]+)`)
			if !slices.ContainsFunc(traces, func(trace string) bool {
				match := pattern.FindStringSubmatch(trace)
				return match != nil && match[1] > since
			}) {
				return errors.New("there is none of kind " + kind)
			}
		}
		return nil
	})
}
