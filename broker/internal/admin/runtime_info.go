package admin

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

// runtimeTable has the figures of RocketMQ's tools, under RocketMQ's names and in its formats.
// rocketmq-exporter drops them all if one is missing. docs/monitoring.md says what each means here.
type runtimeTable map[string]string

func (t runtimeTable) set(values map[string]any) {
	for name, value := range values {
		if number, fractional := value.(float64); fractional {
			value = fmt.Sprintf("%.4f", number)
		}
		t[name] = fmt.Sprint(value)
	}
}

// RuntimeInfo describes the group's replica on a node that has run since started, and passes for a version of RocketMQ.
func (a *Admin) RuntimeInfo(version int, started time.Time) (map[string]string, error) {
	t, up := runtimeTable{}, int64(time.Since(started).Seconds())
	t.set(map[string]any{
		"brokerVersion": version, "brokerVersionDesc": "raftmq", "brokerActive": a.group.IsLeader(), "bootTimestamp": started.UnixMilli(),
		"runtime": fmt.Sprintf("[ %d days, %d hours, %d minutes, %d seconds ]", up/86400, up/3600%24, up/60%60, up%60),
		// These cannot occur. Sends are taken from the start and synced before they are answered, the dispatcher
		// has no buffer, and a timer is set as it is stored. RocketMQ says the last when it has no such pool.
		"startAcceptSendRequestTimeStamp": 0, "remainHowManyDataToFlush": "0 B", "dispatchMaxBuffer": 0, "timerOffsetBehind": 0,
		"remainTransientStoreBufferNumbs": math.MaxInt32,
	})
	if err := cmp.Or(t.addLog(a), t.addDisk(a)); err != nil {
		return nil, err
	}
	t.addTimers(a)
	t.addTraffic(a)
	t.addSendTimes(a)
	for name, work := range map[string]core.Work{"send": core.Sending, "pull": core.Reading, "query": core.Reporting} {
		count, longest := a.core.Awaiting(work)
		name += "ThreadPoolQueue" // here the requests that wait for memory, which have no fixed number of places
		t.set(map[string]any{name + "Size": count, name + "HeadWaitTimeMills": longest.Milliseconds(), name + "Capacity": 0})
	}
	return t, nil
}

func (t runtimeTable) addLog(a *Admin) error {
	f, asked := a.group.Tables(), time.Now()
	f.Revision() // waits for an entry that is being written
	t.set(map[string]any{
		"pageCacheLockTimeMills": time.Since(asked).Milliseconds(), "earliestMessageTimeStamp": -1,
		"commitLogMinOffset": f.Messages().MinOffset(), "commitLogMaxOffset": f.ConfirmOffset(),
		"dispatchBehindBytes": max(0, f.ConfirmOffset()-f.Messages().Dispatched()),
	})
	grant, err := a.core.Admit(a.ctx, core.Reading, f.Messages().SizeAt(f.Messages().MinOffset()))
	if err != nil {
		return err
	}
	defer grant.Release()
	if chunk, _, err := f.Messages().ReadLog(nil, f.Messages().MinOffset(), f.ConfirmOffset(), 0); err == nil {
		if first, _, err := record.Cut(chunk); err == nil {
			t.set(map[string]any{"earliestMessageTimeStamp": first.StoreTime()})
		}
	}
	return nil
}

func (t runtimeTable) addDisk(a *Admin) error {
	free, size, err := a.core.Disk.Usage()
	used := 1 - float64(free)/float64(max(size, 1))
	t.set(map[string]any{
		"commitLogDiskRatio": used, "consumeQueueDiskRatio": used,
		"commitLogDirCapacity": fmt.Sprintf("Total : %s, Free : %s.", humanize.IBytesN(uint64(size), 4), humanize.IBytesN(uint64(free), 4)),
	})
	return err
}

func (t runtimeTable) addTimers(a *Admin) {
	f, late := a.group.Tables(), int64(0)
	if first := f.Timers(fsm.Waiting{}, 0, 1); len(first) > 0 {
		late = max(0, a.core.Clock.Now().UnixMilli()-first[0].Due)
	}
	t.set(map[string]any{
		"timerCongestNum": f.TimerCount(), "timerReadBehind": late / 1000,
		"timerEnqueueTps": rate(a, stats.TenSeconds, stats.TimersSet), "timerDequeueTps": rate(a, stats.TenSeconds, stats.TimersEnded),
	})
}

// rate adds up how fast some sums of the group rise.
func rate(a *Admin, w stats.Window, figures ...stats.Figure) (perSecond float64) {
	for _, figure := range figures {
		perSecond += a.Stats.Rise(a.group, stats.Key{Figure: figure}, w).PerSecond
	}
	return perSecond
}

func (t runtimeTable) addTraffic(a *Admin) {
	for name, figure := range map[string]stats.Figure{"msgPutTotal": stats.Stored, "msgGetTotal": stats.Delivered} {
		total := a.Stats.Total(a.group, figure)
		t.set(map[string]any{name + "TodayNow": total.Now, name + "TodayMorning": total.Today, name + "YesterdayMorning": total.Yesterday})
	}
	for name, figures := range map[string][]stats.Figure{
		"putTps": {stats.Stored}, "getTransferredTps": {stats.Delivered}, "getTransferedTps": {stats.Delivered},
		"getFoundTps": {stats.Hits}, "getMissTps": {stats.Misses}, "getTotalTps": {stats.Hits, stats.Misses},
	} {
		t[name] = fmt.Sprintf("%.2f %.2f %.2f", rate(a, stats.TenSeconds, figures...), rate(a, stats.Minute, figures...), rate(a, stats.TenMinutes, figures...))
	}
	sent, size := a.Stats.Total(a.group, stats.Sent).Now, a.Stats.Total(a.group, stats.SentBytes).Now
	t.set(map[string]any{"putMessageTimesTotal": sent, "putMessageSizeTotal": size, "putMessageAverageSize": float64(size) / float64(max(sent, 1))})
}

// sendSpans are RocketMQ's names for the times of sends, each with the millisecond at which the next begins.
var sendSpans = []struct {
	name string
	end  int64
}{
	{"<=0ms", 1}, {"0~10ms", 10}, {"10~50ms", 50}, {"50~100ms", 100}, {"100~200ms", 200}, {"200~500ms", 500}, {"500ms~1s", 1000},
	{"1~2s", 2000}, {"2~3s", 3000}, {"3~4s", 4000}, {"4~5s", 5000}, {"5~10s", 10_000}, {"10s~", math.MaxInt64},
}

func (t runtimeTable) addSendTimes(a *Admin) {
	times, slowest := a.Stats.SendTimes(a.group), a.Stats.Slowest(a.group)
	var spans strings.Builder
	from := int64(0)
	for _, span := range sendSpans {
		fmt.Fprintf(&spans, "[%s]:%d ", span.name, times.Between(from, span.end))
		from = span.end
	}
	t.set(map[string]any{
		"putMessageDistributeTime": spans.String(), "putLatency99": times.Quantile(0.99), "putLatency999": times.Quantile(0.999),
		"putMessageEntireTimeMax": slowest.Send.Milliseconds(), "getMessageEntireTimeMax": slowest.Delivery.Milliseconds(),
	})
}

// statsNames are RocketMQ's names for figures. The key of one is a topic, TOPIC@GROUP, or for a broker's the cluster.
var statsNames = map[string]stats.Figure{
	"TOPIC_PUT_NUMS": stats.Stored, "TOPIC_PUT_SIZE": stats.SentBytes,
	"GROUP_GET_NUMS": stats.Delivered, "GROUP_GET_SIZE": stats.DeliveredBytes, "SNDBCK_PUT_NUMS": stats.SentBack,
	"BROKER_PUT_NUMS": stats.Stored, "BROKER_GET_NUMS": stats.Delivered,
}

// Figure returns how far one of statsNames rose in the last minute, hour and day.
func (a *Admin) Figure(name, subject string) (map[string]any, error) {
	figure, kept := statsNames[name]
	if !kept {
		return nil, core.Failed.Errorf("there is no figure %.60q; ask for one of %s", name, strings.Join(slices.Sorted(maps.Keys(statsNames)), ", "))
	}
	key := stats.Key{Figure: figure}
	if !strings.HasPrefix(name, "BROKER_") {
		key.Topic, key.ConsumerGroup, _ = strings.Cut(subject, "@")
		if _, exists := a.group.RoutedTopic(key.Topic); !exists {
			return nil, core.Failed.Errorf("%s has no topic %.255q, and so no figure of it", a.group.Name(), key.Topic)
		}
	}
	body := map[string]any{}
	for field, w := range map[string]stats.Window{"statsMinute": stats.Minute, "statsHour": stats.Hour, "statsDay": stats.Day} {
		rise := a.Stats.Rise(a.group, key, w)
		body[field] = map[string]any{"sum": rise.Sum, "tps": rise.PerSecond}
	}
	return body, nil
}
