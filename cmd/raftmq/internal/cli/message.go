package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/api"
)

// messagesPerPage is the most that the API gives at once.
const messagesPerPage = 64

func messageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "get TOPIC", Short: "Find messages by id, key or offset", Args: arguments(0, "TOPIC"),
		Example: `  raftmq message get orders --key order-17
  raftmq message get orders --queue broker-a/0 --offset 41 --raw > body`,
	}
	f := cmd.Flags()
	id, key := f.String("id", "", "the id that the producer made, or the offset id"), f.String("key", "", "one of its keys")
	queue, offset := f.String("queue", "", "its queue, as `BROKER/NUMBER`"), f.Uint64("offset", 0, "its offset there")
	count := f.UintP("count", "c", messagesPerPage, "show at most so many matches, the newest")
	raw := f.Bool("raw", false, "print only the body of the newest match")
	cmd.MarkFlagsOneRequired("id", "key", "offset")
	cmd.MarkFlagsMutuallyExclusive("id", "key", "offset")
	cmd.MarkFlagsMutuallyExclusive("count", "offset")
	cmd.MarkFlagsMutuallyExclusive("count", "raw")
	cmd.MarkFlagsRequiredTogether("queue", "offset")
	return parentCommand("message", "Look messages up", withAPI(cmd, topics, func(c *apiCall) error {
		broker, number, _ := strings.Cut(*queue, "/")
		query := url.Values{"broker": {broker}, "queue": {number}, "offset": {fmt.Sprint(*offset)}}
		if f.Changed("id") {
			query = url.Values{"id": {*id}}
		} else if f.Changed("key") {
			query = url.Values{"key": {*key}}
		} else if number == "" {
			return usageError("--queue is %q; write it as BROKER/NUMBER, such as broker-a/0", *queue)
		}
		wanted := *count
		if *raw || f.Changed("offset") {
			wanted = 1
		}
		found, err := findMessages(c, query, wanted)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return exitWith(exitNotFound, "topic %q holds no such message", c.name)
		}
		if *raw {
			return printBody(c, found[0])
		}
		var tables []table
		for _, m := range found {
			tables = append(tables, messageTable(m))
		}
		if found[len(found)-1].More {
			tables = append(tables, sentence("More messages match; these are the newest %d. Raise --count to see older ones.", len(found)))
		}
		return c.show(found, tables...)
	}))
}

// findMessages asks for one page after another. Only the last message says whether there are more matches.
func findMessages(c *apiCall, query url.Values, wanted uint) (found []api.Message, _ error) {
	for {
		query.Set("limit", fmt.Sprint(min(wanted-uint(len(found)), messagesPerPage)))
		var page []api.Message
		if err := c.get(c.item+"/messages?"+query.Encode(), &page); err != nil || len(page) == 0 {
			return found, err
		}
		found = append(found, page...)
		last := &found[len(found)-1]
		if last.More = last.Next != ""; !last.More || uint(len(found)) >= wanted {
			return found, nil
		}
		query.Set("after", last.Next)
		last.More, last.Next = false, ""
	}
}

func printBody(c *apiCall, m api.Message) error {
	_, err := c.OutOrStdout().Write(m.Bytes())
	if m.Note != "" {
		return cmp.Or(err, errors.New(m.Note))
	}
	return err
}

func messageTable(m api.Message) table {
	rows := table{{"id", m.ID}, {"offset id", m.OffsetID}, {"place", placeOf(m)}, {"stored", m.Time.Local().Format(timeLayout)}}
	if m.State != "" {
		rows = append(rows, []any{"state", m.State})
	}
	if !m.Due.IsZero() {
		rows = append(rows, []any{"due", m.Due.Local().Format(timeLayout)})
	}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		rows = append(rows, []any{"property", name + "=" + m.Properties[name]})
	}
	if m.Note != "" {
		rows = append(rows, []any{"note", m.Note})
	}
	return append(rows, []any{"body", string(m.Bytes())})
}

func placeOf(m api.Message) string {
	if m.Offset < 0 {
		return fmt.Sprintf("%s, in no queue", m.Broker)
	}
	return fmt.Sprintf("%s/%d at %d", m.Broker, m.Queue, m.Offset)
}
