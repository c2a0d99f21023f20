package cli

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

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
		return showAnswer(c, http.MethodGet, fmt.Sprint(c.item, "/dead-letters?limit=", *count), nil, func(dead api.DeadLetters) []table {
			total := english.Plural(int(dead.Waiting), "dead letter", "") + " in all"
			if int(dead.Waiting) > len(dead.Messages) {
				total += fmt.Sprintf("; these are the oldest %d", len(dead.Messages))
			}
			return []table{deadLetterTable(dead.Messages), {{total}}}
		})
	})
}

// deadLetterTable has a column of reasons only if there is one.
func deadLetterTable(messages []api.Message) table {
	rows := table{{"GIVEN UP", "TOPIC", "ID", "KEYS", "BODY"}}
	explained := slices.ContainsFunc(messages, func(m api.Message) bool { return m.Reason != "" })
	if explained {
		rows[0] = append(rows[0], "REASON")
	}
	for _, m := range messages {
		row := []any{m.Time.Local().Format(timeLayout), m.Properties[record.PropRetryTopic], m.ID, cmp.Or(m.Properties[record.PropKeys], "-"), fmt.Sprintf("%.60s", m.Bytes())}
		if explained {
			row = append(row, cmp.Or(m.Reason, "-"))
		}
		rows = append(rows, row)
	}
	return rows
}

func dlqRedriveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "redrive GROUP", Short: "Deliver a consumer group's dead letters to it again", Args: arguments(0, "GROUP"),
		Long: `Deliver the dead letters that wait now to their consumer group again, and to no
other, each once and with a fresh count of retries. It can be interrupted and repeated.`,
	}
	count := cmd.Flags().UintP("count", "c", 0, "take only so many, the oldest")
	return withAPI(cmd, consumerGroups, func(c *apiCall) error {
		var dead api.DeadLetters
		if err := c.get(c.item+"/dead-letters?limit=1&bodyBytes=0", &dead); err != nil {
			return err
		}
		plan := api.Redrive{Spans: dead.Spans, Count: int64(min(uint(dead.Waiting), cmp.Or(*count, math.MaxUint)))}
		sum := api.Redriven{Remaining: plan.Count, Waiting: dead.Waiting}
		if err := redrive(c, plan, &sum); err != nil {
			return fmt.Errorf("at least %d of %d were redriven, and then: %w", sum.Redriven, plan.Count, err)
		}
		others := ""
		if gone := plan.Count - sum.Redriven; gone > 0 && plan.Spans != nil {
			others = fmt.Sprintf("; %d went to another redrive or expired", gone)
		}
		return c.show(sum, sentence("Redrove %s%s; %d still waiting.", english.Plural(int(sum.Redriven), "dead letter", ""), others, sum.Waiting))
	})
}

// A redrive outlasts an election, or a node that has gone.
const (
	redrivePatience = 15 * time.Second
	redrivePause    = 200 * time.Millisecond
)

// redrive repeats one request until none of its dead letters remains, and keeps sum up to date. What
// went while an answer was lost counts as its own.
func redrive(c *apiCall, plan api.Redrive, sum *api.Redriven) error {
	bar := newProgressBar(c.Command, "redriving")
	defer func() { _ = bar.Close() }()
	var failingSince time.Time
	for sum.Remaining > 0 {
		var step api.Redriven
		if err := c.do(http.MethodPost, c.item+"/redrive", plan, &step); err != nil {
			if failingSince.IsZero() {
				failingSince = time.Now()
			}
			if exitCode(err) != exitUnreachable || c.Context().Err() != nil || time.Since(failingSince) > redrivePatience {
				return err
			}
			time.Sleep(redrivePause)
			continue
		}
		if !failingSince.IsZero() {
			step.Redriven, failingSince = sum.Remaining-step.Remaining, time.Time{}
		}
		*sum = api.Redriven{Redriven: sum.Redriven + step.Redriven, Remaining: step.Remaining, Waiting: step.Waiting}
		advance(bar, plan.Count-sum.Remaining, plan.Count)
	}
	return nil
}
