package remoting

import (
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func serveTimers(b *Server) {
	b.brokerRequests.add(protocol.RecallMessage, publishes("topic"), recall)
}

// recall succeeds only if it withdrew a message, where RocketMQ does for any well-formed handle.
func recall(c *call) (*transport.Command, error) {
	topic, text := c.text("topic"), c.text("recallHandle")
	if c.invalid != nil {
		return nil, c.invalid
	}
	handle, err := timer.ParseHandle(text)
	if err != nil {
		return nil, err
	}
	return &transport.Command{Fields: transport.Fields{{Key: "msgId", Value: handle.UniqueKey}}}, timer.Recall(c.ctx, c.group, topic, handle)
}
