package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&PutStarts{}, func(t *rapid.T, r *replica) Command {
		topics := []string{drawTopic(t), rapid.SampledFrom([]string{AnyTopic, testTopics[0]}).Draw(t, "second topic")}
		return &PutStarts{drawGroup(t), topics, Start{r.clock, rapid.Bool().Draw(t, "chosen")}}
	})
}

func TestOnlyAChosenStartReplacesAnother(t *testing.T) {
	r := newReplica(t)
	r.do(&PutStarts{"g", []string{"T", "T"}, Start{Since: 1}}, &PutStarts{"g", []string{AnyTopic}, Start{2, true}}, &PutStarts{"g", []string{"T", "U"}, Start{Since: 3}})
	r.save()
	r.restart()
	require.Equal(t, map[string]map[string]Start{"T": {"g": {Since: 1}}, "U": {"g": {2, true}}, AnyTopic: {"g": {2, true}}}, r.state.starts.rows)
	r.do(&PutStarts{"g", []string{"T"}, Start{4, true}})
	start, _ := r.Start("T", "g")
	require.Equal(t, Start{4, true}, start)
	require.Equal(t, 3, r.state.starts.held.total)

	r.do(topicWith("T", 1), &DeleteTopic{"T"})
	require.Equal(t, []string{"U"}, r.StartedTopics("g"))
	r.do(&EraseProgress{"g"})
	require.Empty(t, r.state.starts.rows)
	require.Zero(t, r.state.starts.held.total)
}

func TestStartsAreLimitedForEachGroup(t *testing.T) {
	r := nearlyFull(t, level2, starts)
	require.ErrorIs(t, r.try(&PutStarts{ConsumerGroup: "greedy", Topics: []string{"T", "U"}}, nil), ErrExcess)
	r.do(&PutStarts{ConsumerGroup: "greedy", Topics: []string{"T"}}, &PutStarts{ConsumerGroup: "other", Topics: []string{"T", "U"}})
}
