package cli

import (
	"cmp"
	"fmt"
	"math"
	"net/http"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/record"
)

func dlqCommand() *cobra.Command {
	return parentCommand("dlq", "List and redrive a consumer group's dead letters", dlqListCommand(), dlqRedriveCommand())
}

func dlqListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list GROUP", Short: "Show the oldest dead letters that have not been redriven", Args: arguments(0, "GROUP")}
	count := cmd.Flags().UintP("count", "c", 20, "how many to show, at most 64")
	return withAPI(cmd, consumerGroups, func(c *apiCall) error {
		var dead api.DeadLetters
		if err := c.get(fmt.Sprint(c.item, "/dead-letters?limit=", *count), &dead); err != nil {
			return err
		}
		rows := [][]any{{"GIVEN UP", "TOPIC", "ID", "KEYS", "BODY"}}
		for _, m := range dead.Messages {
			rows = append(rows, []any{
				m.Time.Local().Format(timeLayout), m.Properties[record.PropRetryTopic], m.ID, cmp.Or(m.Properties[record.PropKeys], "-"), fmt.Sprintf("%.60s", m.Bytes()),
			})
		}
		return c.show(dead, rows, [][]any{{english.Plural(int(dead.Waiting), "dead letter", "") + " in all"}})
	})
}

func dlqRedriveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "redrive GROUP", Short: "Deliver a consumer group's dead letters to it again", Args: arguments(0, "GROUP"),
		Long: `Deliver the dead letters that wait now to their consumer group again, and to no
other, each once and with a fresh count of retries. It can be interrupted and repeated.`,
	}
	count := cmd.Flags().UintP("count", "c", 0, "stop after this many")
	return withAPI(cmd, consumerGroups, func(c *apiCall) error {
		var group api.ConsumerGroup
		if err := c.get(c.item, &group); err != nil {
			return err
		}
		// Those that die again meanwhile do not keep it going.
		wanted, sum := min(group.DeadLetters, int64(cmp.Or(*count, math.MaxInt))), api.Redriven{Waiting: group.DeadLetters}
		bar := newProgressBar(cmd, "redriving")
		for step := (api.Redriven{Redriven: 1}); step.Redriven > 0 && sum.Redriven < wanted; advance(bar, sum.Redriven, wanted) {
			if err := c.do(http.MethodPost, c.item+"/redrive", api.Redrive{Count: wanted - sum.Redriven}, &step); err != nil {
				return fmt.Errorf("%d were redriven, and then: %w", sum.Redriven, err)
			}
			sum = api.Redriven{Redriven: sum.Redriven + step.Redriven, Waiting: step.Waiting}
		}
		_ = bar.Close()
		return c.report(sum, "Redrove %s; %d still waiting.", english.Plural(int(sum.Redriven), "dead letter", ""), sum.Waiting)
	})
}
