package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func TestReplyReachesARequesterOnAnotherNode(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	requester, responder := followers[0].client(), followers[1].client()
	answer := sendRequest("DefaultCluster_REPLY_TOPIC", "pong", "REPLY_TO_CLIENT", "asker", "CORRELATION_ID", "7")
	answer.Code = protocol.SendReplyMessageV2
	require.Contains(t, responder.expect(protocol.SystemError, answer).Remark, "not connected")

	beat := jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: "asker", Producers: []protocol.ProducerData{{Group: "p"}}})
	leader.client().must(beat)
	requester.must(beat)
	leader.stop()

	await := responder.begin(answer)
	pushed := requester.awaitPush(protocol.PushReplyMessage)
	require.Equal(t, "pong", string(pushed.Body))
	require.Equal(t, "7", record.Properties(pushed.Fields.Get("properties")).Get("CORRELATION_ID"))
	go func() { // a slow machine may make the broker push again
		for {
			pushed.Reply(&transport.Command{})
			select {
			case pushed = <-requester.pushed:
			case <-requester.Done():
				return
			}
		}
	}()
	require.Equal(t, protocol.Success, await().Code)
}
