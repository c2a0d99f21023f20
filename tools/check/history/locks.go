package history

import (
	"cmp"
	"slices"
)

func (r *Report) judgeLocks(tenures []Tenure) {
	for _, queue := range groupBy(tenures, func(t Tenure) Queue { return t.Queue }) {
		slices.SortFunc(queue, func(a, b Tenure) int { return cmp.Compare(a.Start, b.Start) })
		longest := queue[0]
		for _, next := range queue[1:] {
			if next.Start < longest.End {
				r.Violate(SharedLock, longest, next)
			}
			if next.End > longest.End {
				longest = next
			}
		}
	}
}
