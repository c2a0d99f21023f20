package core

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/record"
)

// Whatever decodes is coded in a way that decodes to the same.
func FuzzRelayed(f *testing.F) {
	f.Add(codec.Append(nil, &relayedCall{groups: []int{3}, body: []byte("{}")}))
	f.Add(codec.Append(nil, failureOf(Unavailable.Errorf("%w", unknownOutcomeError{errors.New("lost")}))))
	f.Add(codec.Append(nil, &relayedSend{Message: record.Message{Topic: "T", Body: []byte("x")}, Batch: make([]record.BatchEntry, 2)}))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, pair := range [][2]codec.Value{
			{new(relayedCall), new(relayedCall)}, {new(relayedOutcome), new(relayedOutcome)},
			{new(relayedSend), new(relayedSend)}, {new(relayedReceipt), new(relayedReceipt)},
		} {
			if codec.Decode(data, pair[0]) == nil {
				coded := codec.Append(nil, pair[0])
				require.NoError(t, codec.Decode(coded, pair[1]))
				require.Equal(t, coded, codec.Append(nil, pair[1]))
			}
		}
	})
}
