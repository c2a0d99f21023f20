package remoting

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
)

type topicPage struct {
	Topics  map[string]topicBody `json:"topicConfigTable"`
	Version map[string]int64     `json:"dataVersion"`
}

func TestPagesHoldEveryTopicOnceUnderOneVersion(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	for i := range 5 {
		c.must(putTopicRequest(fmt.Sprint("T", i), 1))
	}
	list := request(protocol.GetTopicConfigs, nil, nil)
	all := decodeJSON[topicPage](t, c.must(list))
	for size := 1; size <= len(all.Topics)+1; size++ {
		seen, skip := map[string]topicBody{}, 0
		for total := len(all.Topics); skip < total-1; { // as the Java client does
			answer := c.must(with(list, fields{"topicSeq": skip, "maxTopicNum": size}))
			page := decodeJSON[topicPage](t, answer)
			require.LessOrEqual(t, len(page.Topics), size+1)
			require.Equal(t, all.Version, page.Version)
			maps.Copy(seen, page.Topics)
			skip, total = skip+len(page.Topics), int(number(t, answer, "totalTopicNum"))
		}
		require.Equal(t, all.Topics, seen)
		require.Len(t, seen, skip)
	}
	c.must(with(putTopicRequest("T0", 1), fields{"order": true}))
	require.NotEqual(t, all.Version, decodeJSON[topicPage](t, c.must(list)).Version)
	require.Empty(t, decodeJSON[topicPage](t, c.must(with(list, fields{"topicSeq": 1000}))).Topics)
	c.expect(protocol.InvalidParameter, with(list, fields{"topicSeq": -1}))
	c.expect(protocol.InvalidParameter, with(list, fields{"maxTopicNum": 0}))
}
