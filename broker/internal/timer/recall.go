package timer

import (
	"context"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// maxHandleBytes is the base64 of the longest unique key, with room for the other fields.
const maxHandleBytes = 2 * core.MaxPropertiesBytes

// Handle names a timed message, for its producer to recall it.
type Handle struct {
	Topic, Broker string
	Due           int64
	ID            store.LogOffset
	UniqueKey     string
}

// String has RocketMQ's five fields, since clients read the broker's name from it. The last is ours:
// unique keys get reused, so it also holds the record's offset.
func (h Handle) String() string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d %d:%s", h.Topic, h.Broker, h.Due, h.ID, h.UniqueKey))
}

var errBadHandle = core.IllegalOperation.Errorf("the recall handle is malformed; give the one that the send returned")

// ParseHandle is the inverse of Handle.String.
func ParseHandle(text string) (Handle, error) {
	if len(text) > maxHandleBytes {
		return Handle{}, errBadHandle
	}
	raw, err := base64.URLEncoding.DecodeString(text)
	fields := strings.SplitN(string(raw), " ", 5)
	if err != nil || len(fields) < 5 || fields[0] != "v1" {
		return Handle{}, errBadHandle
	}
	offset, key, _ := strings.Cut(fields[4], ":")
	due, dueErr := strconv.ParseInt(fields[3], 10, 64)
	id, idErr := strconv.ParseInt(offset, 10, 64)
	if dueErr != nil || idErr != nil {
		return Handle{}, errBadHandle
	}
	return Handle{Topic: fields[1], Broker: fields[2], Due: due, ID: store.LogOffset(id), UniqueKey: key}, nil
}

// Recall withdraws a message of a topic before it is due. Success means that it is never delivered.
func Recall(ctx context.Context, g *core.Group, topic string, h Handle) error {
	if _, err := g.Topic(ctx, topic); err != nil {
		return err
	}
	switch {
	case h.Topic != topic || h.Broker != g.Name():
		return core.IllegalOperation.Errorf("the recall handle is not for topic %q on %s", topic, g.Name())
	case h.Due <= g.Core.Clock.Now().UnixMilli():
		return core.IllegalOperation.Errorf("the message's time has passed, so it cannot be recalled")
	}
	if err := g.Refresh(ctx); err != nil {
		return err
	}
	timer, err := h.find(g)
	if err != nil {
		return err
	}
	_, grant, err := g.AdmitWaiting(ctx, core.Copying, timer)
	if err != nil {
		return err
	}
	defer grant.Release()
	if timer, err = h.find(g); err != nil { // retention may have moved it during the wait
		return err
	}
	m, err := g.ReadWaiting(timer)
	if err != nil {
		return err
	}
	if m.Topic != topic || m.Properties.Get(record.PropUniqueKey) != h.UniqueKey {
		return fsm.ErrNoTimer
	}
	return g.Do(&fsm.CancelTimer{Timer: timer}, nil)
}

func (h Handle) find(g *core.Group) (fsm.Waiting, error) {
	found := g.Tables().Timers(fsm.Waiting{Due: h.Due, ID: h.ID}, h.Due, 1)
	if len(found) == 0 || found[0].Due != h.Due || found[0].ID != h.ID {
		return fsm.Waiting{}, fsm.ErrNoTimer
	}
	return found[0], nil
}
