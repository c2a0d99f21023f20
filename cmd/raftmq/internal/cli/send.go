package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/tools/client"
)

type sendOptions struct {
	tag, shardKey, file string
	keys, properties    []string
	asJSON              bool
}

func sendCommand() *cobra.Command {
	var o sendOptions
	cmd := &cobra.Command{
		Use:   "send TOPIC [BODY...]",
		Short: "Send messages",
		Long: `Send each BODY as a message, or with none, each line of standard input that is
not empty. They go to one queue, so they keep their order. Sending stops at the
first failure.`,
		Example: `  raftmq send orders 'first order' --tag created --key order-1
  raftmq send orders < orders.txt
  raftmq send images --file photo.jpg`,
		Args: arguments(-1, "TOPIC"),
	}
	f := cmd.Flags()
	f.StringVar(&o.tag, "tag", "", "tag, by which consumers filter")
	f.StringArrayVar(&o.keys, "key", nil, "`key` by which the message can be looked up; may be repeated")
	f.StringArrayVar(&o.properties, "property", nil, "property, as `NAME=VALUE`; may be repeated")
	f.StringVar(&o.shardKey, "shard-key", "", "choose the queue by this text, to keep order across runs")
	f.StringVar(&o.file, "file", "", "send this `file`, byte for byte, as one message")
	f.BoolVar(&o.asJSON, "json", false, "print each receipt as a line of JSON")
	cmd.RunE = connectionFlags(cmd, defaultTimeout).withClient(o.run)
	return cmd
}

func (o *sendOptions) run(cmd *cobra.Command, remote *client.Client, args []string) error {
	properties, err := o.messageProperties()
	if err != nil {
		return err
	}
	bodies, err := o.bodies(cmd, args[1:])
	if err != nil {
		return err
	}
	producer, err := remote.NewProducer(cmd.Context(), args[0], o.shardKey)
	if err != nil {
		return err
	}
	number := 0
	for body, err := range bodies {
		number++
		var receipt client.Receipt
		if err == nil {
			receipt, err = producer.Send(cmd.Context(), properties, body)
		}
		if err != nil {
			return sendFailure(number, err)
		}
		if err := o.print(cmd.OutOrStdout(), receipt); err != nil {
			return err
		}
	}
	return nil
}

func sendFailure(number int, err error) error {
	refusal, refused := errors.AsType[*client.Refusal](err)
	if errors.Is(err, client.ErrNoAnswer) || refused && refusal.Code == protocol.ServiceNotAvailable && !refusal.Unchanged {
		return fmt.Errorf("message %d may or may not have been stored: %w", number, err)
	}
	return fmt.Errorf("message %d: %w", number, err)
}

func (o *sendOptions) print(w io.Writer, r client.Receipt) error {
	if o.asJSON {
		return printJSON(w, r)
	}
	_, err := fmt.Fprintf(w, "sent %s to %s/%d at offset %d\n", r.ID, printable(r.Broker), r.Queue, r.Offset)
	return err
}

func (o *sendOptions) messageProperties() (properties record.Properties, err error) {
	var pairs []string
	if o.tag != "" {
		pairs = append(pairs, record.PropTags+"="+o.tag)
	}
	if i := slices.IndexFunc(o.keys, func(key string) bool { return strings.Contains(key, record.KeySeparator) }); i >= 0 {
		return "", usageError("--key %q has a space, which separates keys on the wire; give --key for each one", o.keys[i])
	}
	if len(o.keys) > 0 {
		pairs = append(pairs, record.PropKeys+"="+strings.Join(o.keys, record.KeySeparator))
	}
	given := map[string]bool{}
	for _, pair := range append(pairs, o.properties...) {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case name == "" || value == "":
			return "", usageError("property %q is not NAME=VALUE", pair)
		case strings.ContainsAny(pair, "\x01\x02"):
			return "", usageError("%q holds byte 1 or 2, which separate properties on the wire", pair)
		case name == record.PropUniqueKey:
			return "", usageError("%s is the message's id, and each message gets its own; use --key", name)
		case given[name]:
			return "", usageError("the property %q is given twice; a message has it once", name)
		}
		properties, given[name] = properties.With(name, value), true
	}
	return properties, nil
}

func (o *sendOptions) bodies(cmd *cobra.Command, args []string) (iter.Seq2[[]byte, error], error) {
	if o.file != "" {
		if len(args) > 0 {
			return nil, usageError("give either --file or BODY arguments")
		}
		body, err := readBody(o.file)
		return func(yield func([]byte, error) bool) { yield(body, nil) }, err
	}
	if len(args) == 0 {
		return lines(cmd.Context(), cmd.InOrStdin()), nil
	}
	return func(yield func([]byte, error) bool) {
		for _, arg := range args {
			if !yield([]byte(arg), nil) {
				return
			}
		}
	}, nil
}

var errBodyTooLarge = fmt.Errorf("it is over %d MiB, the most that any broker takes", settings.MaxMessageBytes>>20)

func readBody(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	body, err := io.ReadAll(io.LimitReader(f, settings.MaxMessageBytes+1))
	if len(body) > settings.MaxMessageBytes {
		return nil, fmt.Errorf("%s: %w", file, errBodyTooLarge)
	}
	return body, err
}

// lines yields the lines that are not empty, without their ends or a byte-order
// mark. It reads on another goroutine, as a terminal's read cannot be interrupted.
func lines(ctx context.Context, input io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		scanner := bufio.NewScanner(input)
		scanner.Buffer(nil, settings.MaxMessageBytes+len("\r\n"))
		scanned := make(chan bool, 1)
		for prefix := []byte("\uFEFF"); ; prefix = nil {
			go func() { scanned <- scanner.Scan() }()
			select {
			case <-ctx.Done():
				yield(nil, context.Cause(ctx))
				return
			case more := <-scanned:
				line, err := bytes.TrimPrefix(scanner.Bytes(), prefix), scanner.Err()
				switch {
				case errors.Is(err, bufio.ErrTooLong):
					err = errBodyTooLarge
				case prefix != nil && (bytes.HasPrefix(line, []byte{0xFF, 0xFE}) || bytes.HasPrefix(line, []byte{0xFE, 0xFF})):
					err = errors.New("the input is UTF-16; save it as UTF-8, or send it whole with --file")
				}
				if (len(line) > 0 && more || err != nil) && !yield(line, err) || !more {
					return
				}
			}
		}
	}
}
