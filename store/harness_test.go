package store_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/simulation/simdisk"
	"github.com/raftmq/raftmq/store"
)

const (
	segmentBytes = 4096
	patience     = time.Minute
	tick         = 5 * time.Millisecond
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type testingT interface {
	require.TestingT
	Cleanup(func())
}

// node is a store with the options to open it again.
type node struct {
	*store.Store
	t       testingT
	options store.Options
	now     int64

	mu      sync.Mutex
	reports []store.Range
}

func newNode(t testing.TB, changes ...func(*store.Options)) *node {
	return openNode(t, t.TempDir(), store.Checkpoint{}, changes...)
}

func openNode(t testingT, dir string, checkpoint store.Checkpoint, changes ...func(*store.Options)) *node {
	n := &node{t: t}
	n.options = store.Options{Dir: dir, SegmentBytes: segmentBytes, KeyIndex: true, FS: unsyncedFS{}, OnDamage: func(r store.Range) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.reports = append(n.reports, r)
	}}
	for _, change := range changes {
		change(&n.options)
	}
	n.open(checkpoint)
	t.Cleanup(func() { _ = n.Close() })
	return n
}

func withFS(fsys disk.FS) func(*store.Options) { return func(o *store.Options) { o.FS = fsys } }

func withSegments(size int64) func(*store.Options) {
	return func(o *store.Options) { o.SegmentBytes = size }
}

func (n *node) open(checkpoint store.Checkpoint) {
	s, err := store.Open(n.options, checkpoint)
	require.NoError(n.t, err)
	n.Store = s
}

// stop checkpoints and closes, as a replica does.
func (n *node) stop() store.Checkpoint {
	checkpoint := n.Checkpoint()
	require.NoError(n.t, n.Sync(checkpoint.ConfirmOffset))
	n.Checkpointed(checkpoint)
	require.NoError(n.t, n.Close())
	return checkpoint
}

func (n *node) path(elements ...string) string {
	return filepath.Join(n.options.Dir, filepath.Join(elements...))
}

func (n *node) segment(i int64) string {
	return n.path("commitlog", disk.Name(i*n.options.SegmentBytes))
}

func (n *node) reported() []store.Range {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.reports
}

// message returns a record whose tag and unique key follow from its body.
func message(topic string, queue int32, body string, changes ...func(*record.Message)) record.Record {
	m := record.Message{Topic: topic, QueueID: queue, Body: []byte(body)}
	name := body[:min(len(body), 8)]
	m.Properties = m.Properties.With(record.PropTags, "tag-"+name).With(record.PropUniqueKey, "id-"+name).With(record.PropKeys, "all key-"+name)
	for _, change := range changes {
		change(&m)
	}
	return record.Append(nil, &m)
}

func withSysFlag(flag int32) func(*record.Message) {
	return func(m *record.Message) { m.SysFlag = flag }
}

// add appends r one millisecond after the last record.
func (n *node) add(r record.Record) store.Position {
	n.now++
	return n.Append(r, n.now)
}

// fill adds the bodies from to to-1 to queues 0 and 1 of topic "t" in turn, and commits.
func (n *node) fill(from, to int) (positions []store.Position) {
	for i := from; i < to; i++ {
		positions = append(positions, n.add(message("t", int32(i%2), fmt.Sprint(i))))
	}
	n.commit()
	return positions
}

// filled returns the bodies that fill gives a queue.
func filled(queue, from, to int) (bodies []string) {
	for i := from; i < to; i++ {
		if i%2 == queue {
			bodies = append(bodies, fmt.Sprint(i))
		}
	}
	return bodies
}

func (n *node) confirm() {
	end, err := n.Flush()
	require.NoError(n.t, err)
	n.Confirm(end)
}

func (n *node) commit() {
	n.confirm()
	n.await()
}

func (n *node) await() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	require.NoError(n.t, n.AwaitIndexed(ctx))
}

// pull reads a whole queue as it stands.
func (n *node) pull(topic string, queue int32) (bodies []string, err error) {
	for at := n.Bounds(topic, queue).Min; ; {
		entries, err := n.Entries(nil, topic, queue, at, 32)
		if err != nil || len(entries) == 0 {
			return bodies, err
		}
		for _, e := range entries {
			r, err := n.Read(nil, topic, queue, at, e)
			if err != nil {
				return bodies, err
			}
			bodies, at = append(bodies, string(record.Record(r).Body())), at+1
		}
	}
}

// bodies reads a whole queue, waiting out one rebuild.
func (n *node) bodies(topic string, queue int32) []string {
	n.await()
	bodies, err := n.pull(topic, queue)
	if errors.Is(err, store.ErrRebuilding) {
		n.await()
		bodies, err = n.pull(topic, queue)
	}
	require.NoError(n.t, err)
	return bodies
}

// find returns the bodies that a query matches and a queue holds, waiting out one rebuild.
func (n *node) find(query store.Query) (bodies []string) {
	n.await()
	records, err := collect(n.Search(query))
	if errors.Is(err, store.ErrRebuilding) {
		n.await()
		records, err = collect(n.Search(query))
	}
	require.NoError(n.t, err)
	for _, r := range records {
		if n.Holds(r) {
			bodies = append(bodies, string(r.Body()))
		}
	}
	return bodies
}

func collect(found iter.Seq2[record.Record, error]) (records []record.Record, _ error) {
	for r, err := range found {
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

func (n *node) requireFilled(from, to int) {
	require.Equal(n.t, filled(0, from, to), n.bodies("t", 0))
	require.Equal(n.t, filled(1, from, to), n.bodies("t", 1))
	require.Len(n.t, n.find(store.Query{Topic: "t", Key: "all"}), to-from)
}

func (n *node) digest(checkpoint store.Checkpoint) store.Digest {
	digest, err := n.Digest(context.Background(), checkpoint)
	require.NoError(n.t, err)
	return digest
}

// copyLog passes r from n to write in small chunks.
func (n *node) copyLog(r store.Range, write func(store.LogOffset, []byte) (store.LogOffset, error)) {
	for r.From < r.To {
		chunk, next, err := n.ReadLog(nil, r.From, r.To, 700)
		require.NoError(n.t, err)
		r.From, err = write(r.From, chunk)
		require.NoError(n.t, err)
		require.Equal(n.t, next, r.From)
	}
}

// stageFrom stages what n lacks of target, and returns how many bytes that was.
func (n *node) stageFrom(leader *node, target store.Checkpoint) store.LogOffset {
	from, to := n.Missing(target)
	leader.copyLog(store.Range{From: from, To: to}, n.Stage)
	require.NoError(n.t, n.SyncStaged())
	return to - from
}

// files returns the contents of the files under folders, checksums aside.
func (n *node) files(folders ...string) map[string]string {
	contents := map[string]string{}
	for _, folder := range folders {
		require.NoError(n.t, filepath.WalkDir(n.path(folder), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || filepath.Ext(path) == ".sum" {
				return err
			}
			data, err := os.ReadFile(path)
			contents[filepath.ToSlash(strings.TrimPrefix(path, n.options.Dir)[1:])] = string(data)
			return err
		}))
	}
	return contents
}

func (n *node) replicated() map[string]string { return n.files("commitlog", "consumequeue") }

// An injury damages the file at path.
type injury func(path string) error

func cutTo(size int64) injury { return func(path string) error { return os.Truncate(path, size) } }

func overwrite(at int64, data []byte) injury {
	return func(path string) error { return disk.WriteAt(disk.OS{}, path, data, at) }
}

func flipBit(at int64) injury {
	return func(path string) error {
		var b [1]byte
		if err := disk.ReadAt(disk.OS{}, path, b[:], at); err != nil {
			return err
		}
		return overwrite(at, []byte{b[0] ^ 1})(path)
	}
}

// unsyncedFS spares the tests that cut no power the wait for fsync.
type unsyncedFS struct{ disk.OS }

type unsyncedFile struct{ disk.File }

func (u unsyncedFS) OpenFile(path string, flag int) (disk.File, error) {
	f, err := u.OS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (unsyncedFS) SyncDir(string) error { return nil }
func (unsyncedFile) Sync() error        { return nil }

// newDisk returns one in memory, which can fail and lose its power.
func newDisk(seed int) *simdisk.Disk {
	return simdisk.New(rand.New(rand.NewPCG(1, uint64(seed))), 1<<40, 0)
}

// countingFS counts the mappings ever made and those that exist, and the files that are open.
type countingFS struct {
	unsyncedFS
	maps, mapped atomic.Int64

	mu             sync.Mutex
	open, mostOpen int
}

type countedFile struct {
	disk.File
	fsys *countingFS
}

func (c *countingFS) countOpen(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open += change
	c.mostOpen = max(c.mostOpen, c.open)
}

func (c *countingFS) OpenFile(path string, flag int) (disk.File, error) {
	f, err := c.unsyncedFS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	c.countOpen(+1)
	return countedFile{f, c}, nil
}

func (f countedFile) Close() error {
	f.fsys.countOpen(-1)
	return f.File.Close()
}

func (c *countingFS) Map(path string) ([]byte, func() error, error) {
	data, unmap, err := c.unsyncedFS.Map(path)
	if err != nil {
		return nil, nil, err
	}
	c.maps.Add(1)
	c.mapped.Add(1)
	return data, func() error { c.mapped.Add(-1); return unmap() }, nil
}
