package core

import (
	"strconv"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/record"
)

// dedupKey returns what a message has in common with its repeats, or "" if it has no unique key, and
// counts its pass through a topic with a DedupWindow. A consumer that sends it on keeps the unique
// key, so only the count tells that from a repeat.
func dedupKey(m *record.Message) string {
	key := m.Properties.Get(record.PropUniqueKey)
	if key == "" {
		return ""
	}
	passes, _ := strconv.ParseUint(m.Properties.Get(record.PropDedupPasses), 10, 32)
	m.Properties = m.Properties.With(record.PropDedupPasses, strconv.FormatUint(passes+1, 10))
	if passes > 0 {
		key += "\x02" + strconv.FormatUint(passes, 10) // no property holds this byte
	}
	return key
}

// storeOnce wraps the command of a single send to a topic with a DedupWindow, and returns with it
// the result that fills in the receipt.
func storeOnce(topic, key string, command fsm.Command, receipt *Receipt) (fsm.Command, codec.Value) {
	return &fsm.StoreOnce{
		Topic: topic, Queue: receipt.QueueID, UniqueKey: key, Note: receipt.RecallUntil, Command: fsm.Encode(command),
	}, (*firstReceipt)(receipt)
}

// firstReceipt decodes an fsm.StoredOnce into a Receipt.
type firstReceipt Receipt

func (r *firstReceipt) Fields(c *codec.Coder) {
	first := fsm.StoredOnce{Appended: r.Appended, Note: r.RecallUntil}
	first.Fields(c)
	r.Appended, r.RecallUntil = first.Appended, first.Note
}
