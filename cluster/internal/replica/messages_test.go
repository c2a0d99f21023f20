package replica

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/cluster/internal/raftadapter"
	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/internal/codec"
)

// The bytes are those that the first release writes. Its nodes share groups with this one's.
func TestMessagesAreEncodedAsTheyWereReleased(t *testing.T) {
	at := raftstore.Position{Index: 2, Term: 3, ConfigurationIndex: 4, Servers: []raftstore.Server{{ID: "a", Voter: true}, {ID: "b"}}}
	for want, message := range map[string]codec.Value{
		"01610204060800":                     &raftadapter.AppendRequest{Leader: "a", Term: 1, Commit: 2, PrevIndex: 3, PrevTerm: 4},
		"02040100":                           &raftadapter.AppendAnswer{Term: 1, LastLog: 2, Success: true},
		"016102040601":                       &raftadapter.VoteRequest{Candidate: "a", Term: 1, LastIndex: 2, LastTerm: 3, Forced: true},
		"0201":                               &raftadapter.VoteAnswer{Term: 1, Granted: true},
		"016100040601":                       &pollRequest{From: "a", LastIndex: 2, NextTerm: 3, Impaired: true},
		"0161020406080200016101610201620162": &offer{Leader: "a", Term: 1, At: at},
	} {
		require.Equal(t, want, hex.EncodeToString(codec.Append(nil, message)), "%T", message)
	}

	const withEntries = "01610204060802020a0e020012"
	var request raftadapter.AppendRequest
	encoded, _ := hex.DecodeString(withEntries)
	require.NoError(t, codec.Decode(encoded, &request))
	require.EqualValues(t, 5, request.LastIndex())
	require.Equal(t, encoded, codec.Append(nil, &request))

	require.Equal(t, []link.Kind{2, 7, 14, 15}, []link.Kind{kindAppend, kindPoll, kindRecords, kindFetch})
}
