package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

func init() {
	generate(&Repark{}, func(t *rapid.T, r *replica) Command {
		below := store.LogOffset(rapid.Int64Range(0, int64(r.ConfirmOffset())).Draw(t, "distance"))
		return r.repark(r.ConfirmOffset() - below)
	})
}

func preparedRecord(m record.Message) []byte {
	m.SysFlag = record.TransactionPrepared
	return record.Append(nil, &m)
}

// park applies a Schedule or Prepare and returns its record's offset.
func (r *replica) park(command Command) store.LogOffset {
	var result Appended
	require.NoError(r.t, r.try(command, &result))
	return result.LogOffsets[0]
}

// unparked returns the record that delivers a parked one.
func (r *replica) unparked(p Parked) []byte {
	stored, err := r.Store().RecordAt(p.At)
	require.NoError(r.t, err)
	m := stored.Message()
	m.SysFlag = record.TransactionNone
	return record.Append(nil, &m)
}

func (r *replica) repark(below store.LogOffset) *Repark {
	command := &Repark{}
	for _, p := range r.ParkedBelow(below, 1000) {
		stored, err := r.Store().RecordAt(p.At)
		require.NoError(r.t, err)
		command.Copies = append(command.Copies, Copy{p, stored})
	}
	return command
}

func TestReparkingRaisesTheFloorAndKeepsIdentityAndOrder(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 2))
	require.Equal(t, store.NoFloor, r.Floor())
	first := r.park(scheduleOf("T", r.clock, "first"))
	half := r.park(prepareOf("T", "half"))
	second := r.park(scheduleOf("T", r.clock, "second"))
	require.Equal(t, first, r.Floor())
	require.Len(t, r.ParkedBelow(store.NoFloor, 2), 2)

	command := r.repark(second)
	r.do(command)
	require.Equal(t, second, r.Floor())
	end := r.ConfirmOffset()
	r.do(command)
	require.Equal(t, end, r.ConfirmOffset(), "a repeat stored something")
	require.Empty(t, r.bodies("T", 0))

	moved, _ := r.Half(half)
	require.Greater(t, moved.At, second)
	r.do(r.fire(10), &Decide{Half: half, Record: r.unparked(moved.Parked)})
	require.Equal(t, []string{"first", "second", "half"}, r.bodies("T", 0))
	require.Equal(t, store.NoFloor, r.Floor())
}

func TestParkingAndDeliveryRefuseEachOthersRecords(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 1), scheduleOf("T", r.clock, "a"))
	end, pending := r.ConfirmOffset(), r.fire(1).Copies[0]
	parked := scheduleOf("T", 1, "b").Record
	for _, command := range []Command{
		&Schedule{Record: pending.Record}, &Prepare{Record: pending.Record}, &Repark{[]Copy{pending}},
		&Schedule{Record: append(parked[:len(parked):len(parked)], parked...)}, &Repark{[]Copy{{Of: pending.Of}}},
	} {
		require.Equal(t, ErrBadRecord, r.try(command, nil))
	}
	r.do(&FireTimers{[]Copy{{pending.Of, parked}}})
	require.Equal(t, end, r.ConfirmOffset())
	require.Equal(t, 1, r.TimerCount())
}
