package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&Redrive{}, func(t *rapid.T, r *replica) Command {
		cursor := drawGroupQueue(t)
		from, _ := r.Offset(cursor)
		return &Redrive{Cursor: cursor, From: from, To: from + 1, Copies: Append{Message: new(drawMessage(t))}}
	})
}

func TestARepeatedRedriveCopiesNothing(t *testing.T) {
	r := newReplica(t)
	redrive := &Redrive{Cursor: ConsumerGroupQueue{"dead", "cursor", 0}, To: 1, Copies: *appendOf("retry", 0, "copy")}
	r.do(topicWith("dead", 1))
	require.Equal(t, ErrNoTopic, r.try(redrive, nil))
	r.do(topicWith("retry", 1), redrive)
	require.Equal(t, ErrRedriven, r.try(redrive, nil))
	require.Equal(t, []string{"copy"}, r.bodies("retry", 0))
}
