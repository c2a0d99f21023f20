package remoting

import (
	"time"

	"github.com/raftmq/raftmq/broker/internal/route"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
)

// passesStaleNode reports whether a call can be served although the node is stale, and otherwise
// finishes it. Clients keep a route to this node for 30 s, so their sends are still forwarded. Whatever
// reads the local replica would get stale answers or none, and is refused.
func (c *call) passesStaleNode() bool {
	disk := c.broker.Core.Disk
	trouble := "hangs"
	since, behind := disk.Behind()
	if behind != nil && !disk.Hangs() {
		if trouble = "has been full, and its replicas are behind"; c.group != nil && c.group.IsLeader() {
			return true
		}
	}
	switch code := int(int16(c.Code)); {
	case disk.Hangs() && !c.tablesReadable():
		c.conn.Close()
	case code == protocol.ClusterStatus, code == protocol.CallAPI:
		return true
	case code == protocol.SendMessage, code == protocol.SendMessageV2, code == protocol.SendBatchMessage:
		// A full disk may last for days, in which the node hears of no change to users or settings.
		if behind == nil || time.Since(since) < route.Lifetime {
			return true
		}
		fallthrough
	case c.group != nil && code != protocol.GetConsumerList && code != protocol.SendMessageBack && !c.misreadsRefusal(): // see answerUnlessUnavailable
		c.answer(nil, core.Unchanged(core.Unavailable.Errorf("the disk of node %s %s; ask another node", c.broker.Core.NodeName, trouble)))
		return false
	case c.group == nil:
		c.conn.Close() // a client leaves a name server only when the connection fails
	}
	c.Drop()
	return false
}

// tablesReadable reports whether the call's guard could read the tables without waiting for the disk.
func (c *call) tablesReadable() bool {
	return c.broker.Core.Metadata.Tables().Readable() && (c.group == nil || c.group.Tables().Readable())
}
