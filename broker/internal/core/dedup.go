package core

import (
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
)

// storeOnce wraps the command of a single send to a topic with a DedupWindow, and returns with it
// the result that fills in the receipt.
func storeOnce(topic string, command fsm.Command, receipt *Receipt) (fsm.Command, codec.Value) {
	return &fsm.StoreOnce{
		Topic: topic, Queue: receipt.QueueID, UniqueKey: receipt.UniqueKey, Note: receipt.RecallUntil, Command: fsm.Encode(command),
	}, (*firstReceipt)(receipt)
}

// firstReceipt decodes an fsm.StoredOnce into a Receipt.
type firstReceipt Receipt

func (r *firstReceipt) Fields(c *codec.Coder) {
	first := fsm.StoredOnce{Appended: r.Appended, Note: r.RecallUntil}
	first.Fields(c)
	r.Appended, r.RecallUntil = first.Appended, first.Note
}
