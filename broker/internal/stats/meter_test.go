package stats

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWindowsFollowASteadyRateAndForgetADayAfterItEnds(t *testing.T) {
	m, topic, now := newMeter(), Key{Figure: Stored, Topic: "t"}, time.Date(2026, 1, 1, 23, 0, 0, 0, time.UTC)
	run := func(span time.Duration, rise int64) {
		for range span / interval {
			now = now.Add(interval)
			m.add(topic, rise)
			m.end(now)
		}
	}
	run(interval, 0)
	run(26*time.Hour, 50)
	for w, span := range spans {
		for _, key := range []Key{topic, {Figure: Stored}} {
			rise := m.rise(key, Window(w))
			require.InDelta(t, 10, rise.PerSecond, 0.001)
			require.InEpsilon(t, 10*span.Seconds(), rise.Sum, 1.0/12)
		}
	}
	total := m.totals[Stored]
	require.Equal(t, []int64{10 * 26 * 3600, 10 * 86400}, []int64{total.Now, total.Today - total.Yesterday})

	run(28*time.Hour, 0)
	require.Empty(t, m.steps)
}

func TestQuantilesOfSendTimes(t *testing.T) {
	var d Distribution
	require.Zero(t, d.Quantile(0.99))
	for millis := range 1000 {
		d[sendTime(time.Duration(millis)*time.Millisecond)-firstSendTime]++
	}
	require.InDelta(t, 990, d.Quantile(0.99), 1)
	require.InDelta(t, 30, d.Quantile(0.03), 1)
	require.EqualValues(t, 40, d.Between(10, 50))
	d[sendTime(time.Hour)-firstSendTime] += 1000
	require.EqualValues(t, 10_000, d.Quantile(0.99))
}

func TestSparseRisesAddUpAsIfEverySampleWereKept(t *testing.T) {
	key := Key{Delivered, "t", "g"}
	for seed := range uint64(8) {
		random, m := rand.New(rand.NewPCG(seed, 0)), newMeter()
		now, count, history := time.Unix(0, 0), int64(0), []int64{0}
		for range 30 * time.Hour / interval {
			if m.sample > 1 && random.IntN(1<<(2*seed)) == 0 {
				rise := random.Int64N(100)
				m.add(key, rise)
				count += rise
			}
			m.end(now)
			now, history = now.Add(interval), append(history, count)
			for w := range windows {
				if want, got := count-history[m.byWindow[w][0].sample], m.rise(key, w).Sum; got != want {
					t.Fatalf("seed %d, sample %d, window %d: the rise is %d, not %d", seed, m.sample, w, got, want)
				}
			}
			if steps := len(m.steps[key]); steps > int(windows)*boundariesPerWindow {
				t.Fatalf("seed %d: %d steps are kept", seed, steps)
			}
		}
	}
}
