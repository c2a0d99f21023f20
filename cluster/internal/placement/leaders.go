package placement

import (
	"maps"
	"slices"
)

// Led is a group's leader, and the other nodes that could lead it.
type Led struct {
	Leader     string
	Candidates []string
}

// Detour is for a node that leads two groups more than another, and shares none of them with it. It returns
// the last handover of the shortest chain between the two, as a position in groups and the node to take over.
// It returns false if there is no such chain, or one handover alone would do.
func Detour(groups []Led) (position int, to string, ok bool) {
	led := map[string][]int{}
	for i, g := range groups {
		if g.Leader != "" {
			led[g.Leader] = append(led[g.Leader], i)
		}
	}
	nodes, most := slices.Sorted(maps.Keys(led)), 0
	for _, node := range nodes {
		most = max(most, len(led[node]))
	}
	for count := most; count >= 2; count-- {
		queue := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return len(led[node]) < count })
		seen, sources := map[string]bool{}, len(queue)
		for at := 0; at < len(queue); at++ {
			for _, i := range led[queue[at]] {
				for _, candidate := range groups[i].Candidates {
					if len(led[candidate]) <= count-2 {
						return i, candidate, at >= sources
					}
					if len(led[candidate]) < count && !seen[candidate] {
						seen[candidate], queue = true, append(queue, candidate)
					}
				}
			}
		}
	}
	return 0, "", false
}
