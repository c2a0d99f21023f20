package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/notation"
)

func groupCreateCommand() *cobra.Command {
	return groupChangeCommand(http.MethodPost, &cobra.Command{
		Use: "create GROUP", Short: "Create a consumer group, and say where it begins",
		Example:           "  raftmq group create billing --topic orders --from start --max-retries 5",
		ValidArgsFunction: cobra.NoFileCompletions,
	})
}

func groupUpdateCommand() *cobra.Command {
	return groupChangeCommand(http.MethodPatch, &cobra.Command{
		Use: "update GROUP", Short: "Change a consumer group's settings, or where it begins a topic",
		Example: "  raftmq group update billing --retry-delays 1s,10s,5m\n  raftmq group update billing --topic refunds --from 2h",
	})
}

func groupChangeCommand(method string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = arguments(0, "GROUP")
	var change api.GroupChange
	f := cmd.Flags()
	f.Var(&parsedFlag[*string]{target: &change.From, kind: "place", parse: parseFrom}, "from",
		"where it begins, whatever its clients ask for: start, end, an age such as 15m, or a time such as 2026-01-31T09:00:00Z")
	f.StringArrayVar(&change.Topics, "topic", nil, "a `topic` that --from applies to; may be repeated (default all)")
	enabled, broadcast := f.Bool("enabled", true, "let it consume"), f.Bool("may-broadcast", true, "let its members broadcast")
	notify := f.Bool("notify", true, "tell its members at once when one joins or leaves")
	fifo := f.Bool("fifo", false, "give its gRPC consumers each message group in order; restart them after a change")
	retries := f.Int32("max-retries", 16, "retries before a message is a dead letter, unless the client gives a number")
	queues := f.Int32("retry-queues", 1, "queues of its retry topic in each group; 0 for no retries")
	f.Var(&parsedFlag[*[]string]{target: &change.RetryDelays, kind: "list", parse: parseRetryDelays}, "retry-delays",
		"the wait before each retry, such as 1s,10s,5m; the last repeats. \"levels\" goes back to the delay levels")
	f.Var(&parsedFlag[*api.Backoff]{target: &change.RetryBackoff, kind: "first,max,factor", parse: parseBackoff}, "retry-backoff",
		"a wait that grows with each retry, such as 1s,10m,2")
	cmd.MarkFlagsMutuallyExclusive("retry-delays", "retry-backoff")
	return withAPI(cmd, consumerGroups, func(c *apiCall) error {
		if change.Topics != nil && change.From == nil {
			return usageError("--topic says only where --from applies; give that too")
		}
		change.Enabled, change.MayBroadcast = ifGiven(cmd, "enabled", enabled), ifGiven(cmd, "may-broadcast", broadcast)
		change.Notify, change.MaxRetries = ifGiven(cmd, "notify", notify), ifGiven(cmd, "max-retries", retries)
		change.RetryQueues, change.FIFO = ifGiven(cmd, "retry-queues", queues), ifGiven(cmd, "fifo", fifo)
		return showAnswer(c, method, c.item, change, func(group api.ConsumerGroup) []table {
			return append([]table{groupTable(group)}, groupSettingsTables(group)...)
		})
	})
}

func parseFrom(text string) (*string, error) {
	at, err := parsePlace(text)
	if text != api.FromStart && text != api.FromEnd {
		text = at.Format(time.RFC3339Nano)
	}
	return &text, err
}

func parseRetryDelays(text string) (*[]string, error) {
	if text == "levels" {
		return &[]string{}, nil
	}
	delays := notation.SplitList(text)
	if len(delays) == 0 {
		return nil, errors.New("give delays such as 1s,10s,5m, or levels")
	}
	_, err := notation.ParseList(text, notation.ParseDuration)
	return &delays, err
}

func parseBackoff(text string) (*api.Backoff, error) {
	if parts := notation.SplitList(text); len(parts) == 3 {
		_, badDelay := notation.ParseList(parts[0]+","+parts[1], notation.ParseDuration)
		if factor, err := strconv.ParseInt(parts[2], 10, 64); cmp.Or(err, badDelay) == nil {
			return &api.Backoff{Initial: parts[0], Max: parts[1], Multiplier: factor}, nil
		}
	}
	return nil, errors.New("give the first delay, the longest and a whole factor, as in 1s,10m,2")
}

// groupSettingsTables has none for a node that does not report settings.
func groupSettingsTables(group api.ConsumerGroup) (tables []table) {
	if s := group.Settings; s != nil {
		tables = append(tables, table{
			{"ENABLED", "MAY BROADCAST", "NOTIFY", "FIFO", "MAX RETRIES", "RETRY QUEUES", "RETRY DELAYS"},
			{*s.Enabled, *s.MayBroadcast, *s.Notify, *cmp.Or(s.FIFO, new(false)), *s.MaxRetries, *s.RetryQueues, retryPolicy(s)},
		})
	}
	rows := table{{"TOPIC", "BEGINS AT"}}
	for _, start := range group.Starts {
		place := api.FromStart
		if !start.Time.IsZero() {
			place = start.Time.Format(timeLayout)
		}
		if !start.Chosen {
			place += " (by its first subscription)"
		}
		rows = append(rows, []any{cmp.Or(start.Topic, "(any other)"), place})
	}
	if len(rows) > 1 {
		tables = append(tables, rows)
	}
	return tables
}

func retryPolicy(s *api.GroupSettings) string {
	if b := s.RetryBackoff; b != nil {
		return fmt.Sprintf("from %s to %s, times %d", brief(&b.Initial), brief(&b.Max), b.Multiplier)
	}
	var delays []string
	for _, delay := range *s.RetryDelays {
		delays = append(delays, brief(&delay))
	}
	return cmp.Or(strings.Join(delays, ","), "levels")
}
