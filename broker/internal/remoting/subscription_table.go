package remoting

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// shownSubscription has the tags by which tools tell a consumed message from one that was filtered out.
type shownSubscription struct {
	protocol.Subscription
	Tags  []string `json:"tagsSet"`
	Codes []int32  `json:"codeSet"`
}

// subscriptionTable says for each topic what some live member of a consumer group wants of it.
func (b *Server) subscriptionTable(consumerGroup string) map[string]shownSubscription {
	byTopic := map[string][]fsm.Subscription{}
	for _, way := range b.Core.Metadata.Tables().Subscribers(fsm.Registration{ClientGroup: fsm.ClientGroup{Name: consumerGroup}}).Ways {
		for topic, s := range way.Subscriptions {
			byTopic[topic] = append(byTopic[topic], s)
		}
	}
	table := map[string]shownSubscription{}
	for topic, all := range byTopic {
		s := b.union(all)
		shown := shownSubscription{Tags: []string{}, Codes: []int32{}}
		shown.Subscription = protocol.Subscription{Topic: topic, Expression: s.Expression, Kind: s.Kind, Version: json.Number(strconv.FormatInt(s.Version, 10))}
		if match, err := b.Core.Filter(s); err == nil {
			for _, tag := range slices.Compact(match.Tags()) {
				shown.Tags, shown.Codes = append(shown.Tags, tag), append(shown.Codes, int32(record.TagHash(tag)))
			}
		}
		table[topic] = shown
	}
	return table
}

// union returns a subscription that matches what any of some does, with the newest version.
func (b *Server) union(all []fsm.Subscription) fsm.Subscription {
	newest, agreed := all[0], true
	var tags, conditions []string
	for _, s := range all {
		agreed = agreed && s.Kind == all[0].Kind && s.Expression == all[0].Expression
		newest.Version = max(newest.Version, s.Version)
	}
	if agreed {
		return newest
	}
	for _, s := range all {
		switch match, err := b.Core.Filter(s); {
		case err != nil: // it gets nothing
		case s.Kind == filter.KindSQL:
			conditions = append(conditions, "("+s.Expression+")")
		case match.Tags() == nil:
			return fsm.Subscription{Kind: filter.KindTag, Expression: "*", Version: newest.Version}
		default:
			tags = append(tags, match.Tags()...)
		}
	}
	tags = slices.Compact(slices.Sorted(slices.Values(tags)))
	if len(conditions) == 0 {
		return fsm.Subscription{Kind: filter.KindTag, Expression: strings.Join(tags, " || "), Version: newest.Version}
	}
	for _, tag := range tags {
		conditions = append(conditions, "TAGS = '"+strings.ReplaceAll(tag, "'", "''")+"'")
	}
	return fsm.Subscription{Kind: filter.KindSQL, Expression: strings.Join(slices.Compact(slices.Sorted(slices.Values(conditions))), " OR "), Version: newest.Version}
}
