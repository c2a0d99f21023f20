package remoting

import (
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/record"
)

// forTools returns pulled records with the store host that a lookup gives, if a tool pulled them.
func (c *call) forTools(consumerGroup string, records []byte) []byte {
	if consumerGroup != core.ToolsGroup {
		return records
	}
	master, shown := c.broker.Routes.MasterHost(c.group, c.listener, c.storeHost), make([]byte, 0, len(records))
	for r, rest, err := record.Cut(records); err == nil; r, rest, err = record.Cut(rest) {
		if m := r.Message(); m.StoreHost == master {
			shown = append(shown, r...)
		} else {
			m.StoreHost = master
			shown = appendStamped(shown, &m, r.QueueOffset(), r.LogOffset(), r.StoreTime())
		}
	}
	return shown
}

// appendStamped encodes a changed message with a checksum that fits it.
func appendStamped(dst []byte, m *record.Message, queueOffset, logOffset, storeTime int64) []byte {
	start := len(dst)
	dst = record.Append(dst, m)
	record.Record(dst[start:]).Stamp(queueOffset, logOffset, storeTime)
	return dst
}
