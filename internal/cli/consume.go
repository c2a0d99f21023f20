package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/client"
	"github.com/raftmq/raftmq/internal/config"
	"github.com/raftmq/raftmq/internal/record"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

func consumeCommand() *cobra.Command {
	var (
		s           = client.Subscription{From: client.FromStart}
		tags        []string
		count       uint
		asJSON, raw bool
	)
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's messages",
		Long: `Print a topic's messages, oldest first, and stop at its end. A line has the time,
the queue, the offset, the tag and the body, separated by tabs.

Reading changes nothing unless --group is given. Then it resumes from that group's
offsets and commits what it has printed, so leave out a group that is in use.`,
		Example: `  raftmq consume orders --tag 'created || paid'
  raftmq consume orders --group audit --count 10
  raftmq consume orders --from end --follow
  raftmq consume orders --from 15m --json`,
		Args: arguments(0, "TOPIC"),
	}
	f := cmd.Flags()
	f.StringArrayVar(&tags, "tag", nil, "only messages with this `tag`; may be repeated, or be 'a || b'")
	f.StringVarP(&s.Group, "group", "g", "", "consumer group to resume from and commit to")
	f.Var(&parsedFlag[client.Start]{target: &s.From, kind: "place", text: "start", parse: parseStart}, "from",
		"where to begin if the group has no offset: start, end, an age such as 15m, or a time such as 2026-01-31T09:00:00Z")
	f.UintVarP(&count, "count", "c", 0, "stop after this many messages")
	f.BoolVarP(&s.Follow, "follow", "f", false, "wait for new messages at the end")
	f.BoolVar(&asJSON, "json", false, "print each message, with its properties, as a line of JSON")
	f.BoolVar(&raw, "raw", false, "print only each body, unescaped, and a newline")
	cmd.MarkFlagsMutuallyExclusive("json", "raw")
	cmd.RunE = connectionFlags(cmd).withClient(func(cmd *cobra.Command, remote *client.Client, args []string) error {
		s.Topic, s.Tags, s.Count = args[0], splitTags(tags), int(count)
		s.OnRetry = func(q client.Queue, err error) { cmd.PrintErrf("queue %s: %v; trying again\n", q, err) }
		write := printLine
		if asJSON {
			write = printObject
		} else if raw {
			write = printRaw
		}
		return remote.Consume(cmd.Context(), s, func(m client.Message) error {
			body, err := m.PlainBody()
			if err != nil {
				cmd.PrintErrf("queue %s, offset %d is shown as stored: %v\n", m.Queue, m.QueueOffset(), err)
				body = m.Body()
			}
			return write(cmd.OutOrStdout(), m, body)
		})
	})
	return cmd
}

func splitTags(expressions []string) (tags []string) {
	for tag := range strings.SplitSeq(strings.Join(expressions, "||"), "||") {
		switch tag = strings.TrimSpace(tag); tag {
		case "*":
			return nil
		case "":
		default:
			tags = append(tags, tag)
		}
	}
	return tags
}

func parseStart(text string) (client.Start, error) {
	switch text {
	case "start":
		return client.FromStart, nil
	case "end":
		return client.FromEnd, nil
	}
	if age, err := config.ParseDuration(text); err == nil && text != "0" {
		return client.FromTime(time.Now().Add(-age)), nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return client.FromTime(at), nil
	}
	return nil, fmt.Errorf("use start, end, an age such as 15m, or a time with its zone such as %s", time.Now().Format(time.RFC3339))
}

func printLine(w io.Writer, m client.Message, body []byte) error {
	_, err := fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\n", time.UnixMilli(m.StoreTime()).Format(timeLayout), printable(m.Queue.String()),
		m.QueueOffset(), printable(cmp.Or(string(m.Property(record.PropTags)), "-")), printable(string(body)))
	return err
}

func printRaw(w io.Writer, _ client.Message, body []byte) error {
	_, err := fmt.Fprintf(w, "%s\n", body)
	return err
}

// messageJSON has Body if the body is UTF-8, and BodyBase64 otherwise.
type messageJSON struct {
	client.Receipt
	Time       string            `json:"time"`
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Properties map[string]string `json:"properties"`
	Body       string            `json:"body,omitempty"`
	BodyBase64 []byte            `json:"bodyBase64,omitempty"`
}

func printObject(w io.Writer, m client.Message, body []byte) error {
	properties := maps.Collect(m.Properties().All())
	object := messageJSON{
		Receipt: client.Receipt{
			ID: properties[record.PropUniqueKey], OffsetID: record.OffsetID(m.Message().StoreHost, m.LogOffset()),
			Topic: m.Topic(), Broker: m.Queue.Broker, Queue: m.Queue.ID, Offset: m.QueueOffset(),
		},
		Time:       time.UnixMilli(m.StoreTime()).Format(timeLayout),
		Tag:        properties[record.PropTags],
		Keys:       strings.Fields(properties[record.PropKeys]),
		Properties: properties,
	}
	if utf8.Valid(body) {
		object.Body = string(body)
	} else {
		object.BodyBase64 = body
	}
	return printJSON(w, object)
}
