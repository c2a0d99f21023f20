package e2e

import (
	"strings"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
)

func init() { features["Compression"] = compressedBodiesPassUntouched }

// The Go client knows zlib only, and uses it from 4 KiB.
func compressedBodiesPassUntouched(s *scenario) {
	var sent []string
	sendRound := func(round string) {
		for _, text := range s.oneEach(round) {
			sent = append(sent, strings.Repeat(text, 1000))
			s.send(sent[len(sent)-1:])
		}
	}
	sendRound("before")
	s.failover(func() {})
	sendRound("after")

	s.consume(goclient.Subscription{}).Await(sent...)
	for _, records := range s.cluster.Live()[0].ReadTopic(s.topic) {
		require.NotEmpty(s, records)
		for _, r := range records {
			require.NotZero(s, r.SysFlag()&primitive.FlagCompressed)
			require.Less(s, len(r.Body()), 1000)
		}
	}
}
