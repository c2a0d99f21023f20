package timer_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

const hour = "3600"

func run(t *testing.T, nodes int, test func(*testing.T, *coretest.Cluster)) {
	coretest.Run(t, coretest.Config{Nodes: nodes, Serve: timer.Serve}, test)
}

func millisFromNow(d time.Duration) string {
	return strconv.FormatInt(time.Now().Add(d).UnixMilli(), 10)
}

func TestADelayEndsToTheMillisecond(t *testing.T) {
	run(t, 1, func(t *testing.T, c *coretest.Cluster) {
		for i, row := range []struct {
			wait       time.Duration
			properties []string
		}{
			{3 * time.Second, []string{record.PropTimerDeliverMs, millisFromNow(3 * time.Second)}},
			{5 * time.Second, []string{record.PropDelayLevel, "2"}},
			{2 * time.Second, []string{record.PropTimerDelaySec, "2"}},
			{7 * time.Millisecond, []string{record.PropTimerDelayMs, "7"}},
			// Of several, the first that asks for a delay counts: the level, seconds, milliseconds, the time.
			{time.Second, []string{record.PropTimerDelaySec, "9", record.PropDelayLevel, "1"}},
			{2 * time.Second, []string{record.PropTimerDelayMs, "7", record.PropTimerDelaySec, "2", record.PropDelayLevel, "0"}},
			{7 * time.Millisecond, []string{record.PropTimerDeliverMs, millisFromNow(time.Hour), record.PropTimerDelayMs, "7", record.PropTimerDelaySec, "0"}},
		} {
			c.MustSend(coretest.Message("T", "x", row.properties...))
			coretest.Pass(row.wait - time.Nanosecond)
			require.Len(t, c.Records("T", 0), i, row.properties)
			coretest.Pass(time.Nanosecond)
			require.Len(t, c.Records("T", 0), i+1, row.properties)
		}
	})
}

func TestADelayIsRoundedUpAndALevelPastTheLastIsTheLast(t *testing.T) {
	levels, now := timer.Levels{time.Second, time.Minute}, time.UnixMilli(5).Add(time.Microsecond)
	require.EqualValues(t, []int64{0, 0, 1006, 60_006, 60_006}, []int64{
		levels.Due(-1, now), levels.Due(0, now), levels.Due(1, now), levels.Due(2, now), levels.Due(99, now),
	})
}

func TestATimeThatHasPassedIsNoDelay(t *testing.T) {
	run(t, 1, func(t *testing.T, c *coretest.Cluster) {
		require.Zero(t, c.MustSend(coretest.Message("T", "x", record.PropTimerDeliverMs, millisFromNow(0))).RecallUntil)
		c.MustSend(coretest.Message("T", "x", record.PropTimerDelaySec, "-1"))
		require.Len(t, c.Records("T", 0), 2)
	})
}

func TestADelayIsANumberOfAtMost366Days(t *testing.T) {
	run(t, 1, func(t *testing.T, c *coretest.Cluster) {
		for _, bad := range [][]string{
			{record.PropDelayLevel, "soon"},
			{record.PropTimerDelaySec, "31622401"},
			{record.PropTimerDelaySec, "9223372036854775807"},
			{record.PropTimerDelayMs, "99999999999999999999"},
			{record.PropTimerDeliverMs, millisFromNow(timer.MaxDelay + time.Millisecond)},
		} {
			_, err := c.TrySend(coretest.Message("T", "x", bad...))
			require.ErrorContains(t, err, bad[0])
			require.Equal(t, core.IllegalMessage, core.KindOf(err))
		}
		require.Zero(t, c.Tables().ConfirmOffset())
		c.MustSend(coretest.Message("T", "x", record.PropTimerDelaySec, "31622400"))
		c.MustSend(coretest.Message("T", "x", record.PropTimerDeliverMs, millisFromNow(timer.MaxDelay)))
		require.Equal(t, 2, c.Tables().TimerCount())
	})
}

func TestADeliveredMessageIsNotDelayedAgainWhenItIsSentOn(t *testing.T) {
	run(t, 1, func(t *testing.T, c *coretest.Cluster) {
		due := millisFromNow(time.Second)
		c.MustSend(coretest.Message("T", "x", record.PropDelayLevel, "1", record.PropTimerDelayMs, "5000", record.PropTimerDeliverMs, millisFromNow(time.Hour)))
		c.MustSend(coretest.Message("T", "x", record.PropTimerDeliverMs, due))
		coretest.Pass(time.Second)
		delivered := c.Records("T", 0)
		require.Equal(t, due, delivered[1].Properties().Get(record.PropTimerDeliverMs))
		for _, r := range delivered {
			require.Equal(t, due, r.Properties().Get(record.PropTimerOutMs))
			send := coretest.Message("U", "sent on")
			send.Properties = r.Properties()
			c.MustSend(send)
		}
		require.Len(t, c.Records("U", 0), 2)
	})
}

func TestTimersFireOnceAndInOrderThroughFailovers(t *testing.T) {
	run(t, 3, func(t *testing.T, c *coretest.Cluster) {
		log := c.Logs[0]
		c.Fill("T", "first")
		log.Lag(c.Nodes[1])
		sent := []string{"first"}
		for i := range 3 * core.MaxCopies / 2 {
			sent = append(sent, strconv.Itoa(i))
			c.MustSend(coretest.Message("T", sent[i+1], record.PropTimerDelayMs, strconv.Itoa(1000+100*min(i, 9))))
		}
		coretest.Pass(1150 * time.Millisecond)
		log.Fail(coretest.ErrAnswerLost)
		coretest.Pass(200 * time.Millisecond)
		log.Fail(coretest.ErrNoLeader)
		coretest.Pass(time.Second)
		require.Len(t, c.Records("T", 0), 5)

		log.Fail(nil)
		c.Elect(c.Nodes[2])
		coretest.Pass(time.Millisecond)
		require.Equal(t, sent, coretest.Bodies(c.Records("T", 0)))
		require.Zero(t, c.Tables().TimerCount())
	})
}

func TestATimerOfARemovedQueueGoesToOneThatStays(t *testing.T) {
	run(t, 1, func(t *testing.T, c *coretest.Cluster) {
		send := coretest.Message("T", "x", record.PropDelayLevel, "1")
		send.QueueID = 3
		c.MustSend(send)
		require.NoError(t, c.Do(&fsm.PutTopic{Topic: core.NewTopic("T", 1)}, nil))
		coretest.Pass(time.Second)
		require.Len(t, c.Records("T", 0), 1)
	})
}

func sendTimed(c *coretest.Cluster, body, seconds string) timer.Handle {
	receipt := c.MustSend(coretest.Message("T", body, record.PropTimerDelaySec, seconds))
	return timer.Handle{Topic: "T", Broker: c.Name(), Due: receipt.RecallUntil, ID: receipt.LogOffsets[0], UniqueKey: receipt.UniqueKey}
}

func TestARecallNeedsTheMessagesOwnHandle(t *testing.T) {
	run(t, 2, func(t *testing.T, c *coretest.Cluster) {
		c.Fill("other", "x")
		behind := c.Nodes[1]
		c.Logs[0].Lag(behind)
		handle := sendTimed(c, "recalled", hour)
		for i, forge := range []func(*timer.Handle){
			func(h *timer.Handle) { h.ID++ },
			func(h *timer.Handle) { h.Due-- },
			func(h *timer.Handle) { h.UniqueKey = "guess" },
			func(h *timer.Handle) { h.Topic = "other" },
			func(h *timer.Handle) { h.Broker = "elsewhere" },
		} {
			forged := handle
			forge(&forged)
			require.Equal(t, core.IllegalOperation, core.KindOf(timer.Recall(t.Context(), c.Group, forged.Topic, forged)), i)
		}
		require.NoError(t, timer.Recall(t.Context(), behind.Group, "T", handle))
		require.ErrorIs(t, timer.Recall(t.Context(), c.Group, "T", handle), fsm.ErrNoTimer)
		require.Zero(t, c.Tables().TimerCount())
	})
}

func TestATimedMessageCanBeRecalledUntilItIsDue(t *testing.T) {
	run(t, 1, func(t *testing.T, c *coretest.Cluster) {
		require.Zero(t, c.MustSend(coretest.Message("U", "x", record.PropDelayLevel, "1")).RecallUntil, "a level gives no handle")
		early, late := sendTimed(c, "early", "1"), sendTimed(c, "late", "1")
		coretest.Pass(time.Second - time.Millisecond)
		require.NoError(t, timer.Recall(t.Context(), c.Group, "T", early))
		coretest.Pass(time.Millisecond)
		require.ErrorContains(t, timer.Recall(t.Context(), c.Group, "T", late), "has passed")
		require.Equal(t, []string{"late"}, coretest.Bodies(c.Records("T", 0)))
	})
}

func TestDelaysThatAWrongClockCountedStartAgain(t *testing.T) {
	run(t, 1, func(t *testing.T, c *coretest.Cluster) {
		const ahead = 24 * time.Hour
		c.ClockError.Store(int64(ahead))
		send := func(body string, born time.Duration, properties ...string) {
			m := coretest.Message("T", body, properties...)
			m.BornTime = time.Now().Add(born).UnixMilli()
			c.MustSend(m)
		}
		send("level", 0, record.PropDelayLevel, "4")
		send("seconds", 0, record.PropTimerDelaySec, "20")
		send("names its time", 0, record.PropTimerDeliverMs, millisFromNow(ahead+time.Minute))
		send("its producer was ahead too", ahead, record.PropTimerDelaySec, "20")
		c.ClockError.Store(0)

		coretest.Pass(20*time.Second - time.Millisecond)
		require.LessOrEqual(t, c.Tables().Now(), time.Now().UnixMilli())
		require.Empty(t, c.Records("T", 0))
		coretest.Pass(time.Minute)
		require.Equal(t, []string{"seconds", "level"}, coretest.Bodies(c.Records("T", 0)))
	})
}

func FuzzRecallHandle(f *testing.F) {
	f.Add(timer.Handle{Topic: "T", Broker: "broker-a", Due: 1, ID: 2, UniqueKey: "a b:c"}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if handle, err := timer.ParseHandle(text); err == nil {
			again, err := timer.ParseHandle(handle.String())
			require.NoError(t, err)
			require.Equal(t, handle, again)
		}
	})
}
