package stats

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func delivered(r reading) (sum int64) {
	for _, row := range r.Rows {
		sum += row.Counts[Delivered]
	}
	return sum
}

func TestEachReaderGetsEveryCountOnceThoughAnswersAreLost(t *testing.T) {
	l, random, now := newTraffic(), rand.New(rand.NewPCG(1, 2)), time.Now()
	var counted int64
	var places, sums, missed [3]int64
	for range 500 {
		now = now.Add(interval)
		for _, reader := range random.Perm(len(places)) {
			rise := random.Int64N(3)
			l.countsOf(subject{Topic: fmt.Sprint(random.IntN(4))})[Delivered] += rise
			counted += rise
			r := l.read(places[reader], now)
			if missed[reader] < 2 && random.IntN(3) == 0 {
				missed[reader]++
				continue
			}
			places[reader], sums[reader], missed[reader] = r.Last, sums[reader]+delivered(r), 0
			require.Equal(t, counted, sums[reader])
		}
		require.LessOrEqual(t, len(l.pages), 4*len(places))
	}

	for _, place := range []int64{places[0], time.Now().Add(time.Hour).UnixNano()} { // the second is from a clock that was ahead
		restarted := newTraffic()
		restarted.countsOf(subject{})[Delivered]++
		require.EqualValues(t, 1, delivered(restarted.read(place, now)))
	}
}

func TestSubjectsBeyondTheLimitStillCountInTheSums(t *testing.T) {
	l := newTraffic()
	for i := range 2 * maxPageRows {
		l.countsOf(subject{Topic: "t", ConsumerGroup: fmt.Sprint(i)})[Delivered]++
	}
	r := l.read(0, time.Now())
	require.Len(t, r.Rows, maxPageRows+1)
	require.EqualValues(t, 2*maxPageRows, delivered(r))
}
