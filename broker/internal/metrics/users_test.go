package metrics

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/stats"
)

func TestLargestKeepsWhatSortingAllWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, count := range []int{1, maxSeries, maxSeries + 1, 2 * maxSeries, 7*maxSeries + 3} {
		var all []series
		top := largest{limit: maxSeries}
		for _, i := range random.Perm(count) {
			all = append(all, series{stats.Key{Topic: fmt.Sprint(i % 50), ConsumerGroup: fmt.Sprint(i)}, random.Int64N(20)})
			top.offer(all[len(all)-1])
			require.Less(t, len(top.kept), 2*maxSeries)
		}
		slices.SortFunc(all, largerFirst)
		require.Equal(t, all[:min(count, maxSeries)], top.trim())
	}
}
