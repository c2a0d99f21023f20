package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store/internal/commitlog"
	"github.com/raftmq/raftmq/store/internal/keyindex"
	"github.com/raftmq/raftmq/store/internal/queuefile"
)

// ErrUnknownFile is the result of Dump for a file that is not a store's.
var ErrUnknownFile = errors.New("not a CommitLog segment, ConsumeQueue, key index, cursor, scrub or format file")

const dumpedBodyBytes = 64

// Dump prints one file of a stopped store, a line for each item. It prints what
// it can of a damaged file, and then returns an error.
func Dump(w io.Writer, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	data, unmap, err := disk.OS{}.Map(path)
	if err != nil {
		return err
	}
	out := printer{bufio.NewWriter(w)}
	return errors.Join(out.file(path, data), out.Flush(), unmap())
}

// printer leaves write errors to Flush.
type printer struct{ *bufio.Writer }

func (p printer) line(format string, args ...any) { _, _ = fmt.Fprintf(p, format+"\n", args...) }

func (p printer) file(path string, data []byte) error {
	start, numbered := disk.ParseName(strings.TrimSuffix(filepath.Base(path), commitlog.PartSuffix))
	_, _, notRecord := record.Cut(data)
	switch folder := filepath.Base(filepath.Dir(path)); {
	case bytes.HasPrefix(data, []byte(layoutFormat.Magic)):
		return p.layout(path)
	case bytes.HasPrefix(data, []byte(cursorFormat.Magic)):
		return p.cursor(path)
	case bytes.HasPrefix(data, []byte(scrubFormat.Magic)):
		return p.scrub(path)
	case strings.HasSuffix(path, queuefile.SumsSuffix):
		p.line("checksums: entries=%d", len(data)/queuefile.SumBytes)
		return nil
	case bytes.HasPrefix(data, []byte(keyindex.Format.Magic)) || folder == indexDir:
		return keyindex.Dump(p, disk.OS{}, path)
	case notRecord == nil || numbered && (folder == "commitlog" || folder == "staging"):
		return p.segment(path, data)
	case numbered:
		return p.queue(path, data, QueueOffset(start/queuefile.EntryBytes))
	}
	return fmt.Errorf("%s: %w", path, ErrUnknownFile)
}

func (p printer) layout(path string) error {
	var l layout
	if err := layoutFormat.Load(disk.OS{}, path, &l); err != nil {
		return err
	}
	p.line("store: version=%d segmentBytes=%d", layoutFormat.Version, l.segmentBytes)
	return nil
}

func (p printer) cursor(path string) error {
	var c cursor
	if err := cursorFormat.Load(disk.OS{}, path, &c); err != nil {
		return err
	}
	for _, point := range c.points {
		p.line("mark: offset=%d", point.offset)
		for _, topic := range slices.Sorted(maps.Keys(point.counts)) {
			for _, queue := range slices.Sorted(maps.Keys(point.counts[topic])) {
				p.line("  topicID=%d queue=%d next=%d", topic, queue, point.counts[topic][queue])
			}
		}
	}
	return nil
}

func (p printer) scrub(path string) error {
	var at scrubPosition
	if err := scrubFormat.Load(disk.OS{}, path, &at); err != nil {
		return err
	}
	p.line("scrub: end=%d offset=%d topicID=%d queue=%d queueOffset=%d index=%d", at.end, at.log, at.topic, at.queue, at.entry, at.index)
	return nil
}

func (p printer) queue(path string, data []byte, at QueueOffset) error {
	for ; len(data) >= queuefile.EntryBytes; data, at = data[queuefile.EntryBytes:], at+1 {
		// Zeros stand in for entries that had expired when the file was built.
		if e := queuefile.Decode(nil, data[:queuefile.EntryBytes])[0]; e != (Entry{}) {
			p.line("queueOffset=%d offset=%d size=%d tagHash=%d", at, e.LogOffset, e.Size, e.TagHash)
		}
	}
	if len(data) > 0 {
		return fmt.Errorf("%s: entry %d is cut short", path, at)
	}
	return nil
}

// segment goes on after a bad record for as long as sizes lead from one to the next.
func (p printer) segment(path string, data []byte) (first error) {
	damaged := func(at int, cause error) {
		p.line("byte=%d DAMAGED: %v", at, cause)
		if first == nil {
			first = fmt.Errorf("%w: %s at byte %d: %w", ErrCorrupt, path, at, cause)
		}
	}
	at := 0
	for {
		size, ok := commitlog.ItemSize(data[at:])
		if !ok {
			break
		}
		if item := data[at : at+size]; commitlog.IsBlank(item) {
			p.line("byte=%d blank size=%d", at, size)
		} else if err := p.record(at, item); err != nil {
			damaged(at, err)
		}
		at += size
	}
	if bytes.Count(data[at:], []byte{0}) < len(data)-at {
		damaged(at, errors.New("no record starts here, yet data follows"))
	}
	return first
}

func (p printer) record(at int, item []byte) error {
	r, _, err := record.Cut(item)
	if err != nil {
		return err
	}
	m := r.Message()
	var properties []string
	for name, value := range m.Properties.All() {
		properties = append(properties, name+"="+value)
	}
	p.line("byte=%d offset=%d size=%d topic=%q queue=%d queueOffset=%d sysFlag=%#x flag=%d reconsumed=%d born=%d@%s stored=%d@%s properties=%q body(%d)=%q",
		at, r.LogOffset(), len(r), m.Topic, m.QueueID, r.QueueOffset(), m.SysFlag, m.Flag, m.ReconsumeTimes,
		m.BornTime, m.BornHost, r.StoreTime(), m.StoreHost, properties, len(m.Body), m.Body[:min(len(m.Body), dumpedBodyBytes)])
	return r.Verify()
}
