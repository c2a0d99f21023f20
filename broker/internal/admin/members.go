package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/assignment"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

// maxNamed bounds the warnings of one kind about a consumer group's members, and what each names.
const maxNamed = 16

// listMembers has a row for each process, since several may use one client id.
func listMembers(members []fsm.Member) (list []api.Member) {
	for _, member := range members {
		for _, p := range member.Processes {
			list = append(list, api.Member{Client: member.Client, Address: p.Address, Language: p.Language, Nodes: member.Nodes})
		}
	}
	return list
}

func (a *API) memberWarnings(consumerGroup string, members []fsm.Member) []string {
	var shared, filtered, unread []string
	for _, m := range members {
		if len(m.Processes) > 1 && len(shared) < maxNamed {
			shared = append(shared, fmt.Sprintf("%d processes use the client id %q (%s), so they read the same queues; give each its own instance name",
				len(m.Processes), m.Client, some(m.Processes, func(p fsm.Process) string { return p.Address })))
		}
	}
	metadata := a.core.Metadata.Tables()
	ways := metadata.Subscribers(fsm.Registration{ClientGroup: fsm.ClientGroup{Name: consumerGroup}}).Ways
	if len(ways) < 2 || len(members) == 0 {
		return shared
	}
	for _, topic := range slices.Sorted(maps.Keys(metadata.Consumption(consumerGroup).Subscriptions)) {
		filters := a.core.Filters(ways, topic)
		if len(filters) == 0 || core.IsRetryTopic(topic) {
			continue
		}
		if len(filters) > 1 && len(filtered) < maxNamed {
			filtered = append(filtered, fmt.Sprintf("members filter %s differently (%s), so a message that only another member wants becomes a dead letter",
				topic, some(filters, func(f *filter.Filter) string { return fmt.Sprintf("%.80q", f) })))
		}
		if len(unread) == maxNamed {
			continue
		}
		if queues := assignment.Unread(a.core, consumerGroup, topic, members); len(queues) > 0 {
			unread = append(unread, fmt.Sprintf("nobody reads %s of %s, which fall to members that do not share in that topic; give all members the same topics",
				some(queues, func(q protocol.Queue) string { return fmt.Sprintf("%s/%d", q.Broker, q.ID) }), topic))
		}
	}
	return slices.Concat(shared, filtered, unread)
}

// some names the first of a list, and counts the rest.
func some[T any](all []T, name func(T) string) string {
	var names []string
	for _, item := range all[:min(len(all), maxNamed)] {
		names = append(names, name(item))
	}
	if len(all) > maxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(all)-maxNamed))
	}
	return strings.Join(names, ", ")
}
