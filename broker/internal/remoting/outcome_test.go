package remoting

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

func TestOnlyWhatSurelyDidNothingSaysSo(t *testing.T) {
	err := core.Unavailable.Errorf("no leader")
	require.Equal(t, "true", failure(core.Unchanged(err)).Fields.Get(protocol.UnchangedField))
	require.Empty(t, failure(err).Fields, "an earlier step of the request may have committed")
}

func TestAChangeWithoutAMajorityIsRefusedBeforeItBegins(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2, 1)
	nodes[1].stop()
	answer := nodes[0].visit("POST "+api.Prefix+"/topics/T", "")
	require.Equal(t, http.StatusServiceUnavailable, answer.Code)
	var failure api.Failure
	require.NoError(t, json.Unmarshal(answer.Body.Bytes(), &failure))
	require.True(t, failure.Unchanged, failure.Error)
}
