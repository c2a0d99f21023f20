package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/api"
)

func groupCommand() *cobra.Command {
	list := withAPI(&cobra.Command{Use: "list", Short: "List the consumer groups, with their lag", Args: arguments(0)}, "", func(c *apiCall) error {
		return showAnswer(c, http.MethodGet, consumerGroups, nil, func(groups []api.ConsumerGroup) []table { return []table{groupTable(groups...)} })
	})
	return parentCommand("group", "List, create, change, reset and delete consumer groups",
		list, groupCreateCommand(), groupDescribeCommand(), groupUpdateCommand(), groupResetCommand(), groupDeleteCommand())
}

func groupTable(groups ...api.ConsumerGroup) table {
	rows := table{{"GROUP", "TOPICS", "MEMBERS", "LAG", "OUT/S", "WARNINGS"}}
	for _, g := range groups {
		row := []any{g.Name, cmp.Or(strings.Join(g.Topics, ","), "-"), g.Members, g.Lag, perSecond(g.ConsumedPerSecond), strings.Join(g.Warnings, "; ")}
		if g.Broadcasting {
			row[3] = "-"
		}
		rows = append(rows, row)
	}
	return rows
}

func positionTable(positions []api.Position) table {
	rows := table{{"TOPIC", "QUEUE", "OFFSET", "MAX OFFSET", "LAG", "NEXT HAS WAITED", "NOTE"}}
	for _, p := range positions {
		waited, note := "", ""
		if !p.WaitingSince.IsZero() {
			waited = time.Since(p.WaitingSince).Round(time.Second).String()
		}
		if p.Unsubscribed {
			note = "no member subscribes"
		} else if p.InFlight > 0 {
			note = fmt.Sprint(p.InFlight, " in flight")
		}
		rows = append(rows, []any{p.Topic, queueName(p.Queue), p.Offset, p.MaxOffset, p.Lag, waited, note})
	}
	return rows
}

func groupDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "describe GROUP", Short: "Show a consumer group's members and settings, and its lag in each queue", Args: arguments(0, "GROUP")}
	return withAPI(cmd, consumerGroups, func(c *apiCall) error { return showAnswer(c, http.MethodGet, c.item, nil, describeGroup) })
}

func describeGroup(group api.ConsumerGroup) []table {
	tables, members := []table{groupTable(group), positionTable(group.Positions)}, table{{"MEMBER", "ADDRESS", "LANGUAGE", "NODES", "PROTOCOL"}}
	if group.WaitingRetries > 0 {
		tables = append(tables, table{{"WAITING RETRIES"}, {group.WaitingRetries}})
	}
	for _, m := range group.MemberList {
		members = append(members, []any{m.Client, m.Address, m.Language, strings.Join(m.Nodes, ","), m.Protocol})
	}
	if len(members) > 1 {
		tables = append(tables, members)
	}
	return append(tables, groupSettingsTables(group)...)
}

func groupResetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reset GROUP", Short: "Move a consumer group to another place in a topic, online or not", Args: arguments(0, "GROUP"),
		Example: "  raftmq group reset billing --topic orders --to 15m",
	}
	var reset api.Reset
	to := &parsedFlag[time.Time]{target: &reset.Time, kind: "place", parse: parsePlace}
	cmd.Flags().StringVar(&reset.Topic, "topic", "", "the topic")
	cmd.Flags().Var(to, "to", "start, end, an age such as 15m, or a time such as 2026-01-31T09:00:00Z")
	cmd.MarkFlagsOneRequired("topic")
	cmd.MarkFlagsOneRequired("to")
	confirm := confirmFlag(cmd)
	return withAPI(cmd, consumerGroups, func(c *apiCall) error {
		if err := c.get(c.item, nil); err != nil {
			return err
		}
		if err := confirm("Move %s to %q in %s? It will skip messages, or get them again.", c.name, to, reset.Topic); err != nil {
			return err
		}
		return showAnswer(c, http.MethodPost, c.item+"/reset", reset, func(moved []api.Position) []table { return []table{positionTable(moved)} })
	})
}

func groupDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete GROUP", Short: "Delete a consumer group, with its offsets, retries and dead letters", Args: arguments(0, "GROUP")}
	confirm := confirmFlag(cmd)
	return withAPI(cmd, consumerGroups, func(c *apiCall) error {
		var group api.ConsumerGroup
		if err := c.get(c.item, &group); err != nil {
			return err
		}
		dead := english.Plural(int(group.DeadLetters), "dead letter", "")
		if err := confirm("Delete consumer group %s, its offsets, its retries and its %s?", c.name, dead); err != nil {
			return err
		}
		return c.remove("consumer group", group)
	})
}
