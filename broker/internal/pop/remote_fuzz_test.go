package pop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func FuzzRelayed(f *testing.F) {
	f.Add(codec.Append(nil, &taken{Popped: fsm.Popped{Deliveries: make([]fsm.Delivery, 1)}, entries: make([]store.Entry, 1), records: []byte("x")}))
	f.Add(codec.Append(nil, &relayedReceive{Request: Request{Attempt: "a", MaxMessages: 32}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, pair := range [][2]codec.Value{{new(taken), new(taken)}, {new(relayedReceive), new(relayedReceive)}, {new(receiptUse), new(receiptUse)}} {
			if codec.Decode(data, pair[0]) == nil {
				require.NoError(t, codec.Decode(codec.Append(nil, pair[0]), pair[1]))
			}
		}
	})
}
