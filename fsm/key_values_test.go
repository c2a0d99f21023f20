package fsm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&PutKeyValue{}, func(t *rapid.T, _ *replica) Command {
		return &PutKeyValue{drawGroup(t), drawTopic(t), drawClient(t), rapid.Bool().Draw(t, "delete")}
	})
}

func TestKeyValuesGiveBackTheRoomThatTheyTook(t *testing.T) {
	r := newReplica(t)
	all := strings.Repeat("v", MaxKeyValueBytes-len("nk"))
	r.do(&PutKeyValue{Namespace: "n", Key: "k", Value: "short"}, &PutKeyValue{Namespace: "n", Key: "k", Value: all})
	r.save()
	r.restart()
	require.Equal(t, ErrKeyValuesFull, r.try(&PutKeyValue{Namespace: "n", Key: "l"}, nil))
	remove := &PutKeyValue{Namespace: "n", Key: "k", Delete: true}
	r.do(remove, remove, &PutKeyValue{Namespace: "m", Key: "l", Value: all})
	require.Equal(t, ErrKeyValuesFull, r.try(&PutKeyValue{Namespace: "n", Key: "l"}, nil))
	require.Empty(t, r.KeyValues("n"))
}
