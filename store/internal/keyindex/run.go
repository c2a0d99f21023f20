package keyindex

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store/internal/commitlog"
)

// A run is an immutable file that indexes one range of the CommitLog:
//
//	header   a frame around five int64: from, to, first and last store time, entries
//	buckets  one for every 64 entries: uint32 first entry, uint32 count, uint32 CRC-32
//	entries  uint64 hash, int64 CommitLog offset; by bucket, then by offset
//
// A bucket's CRC covers its first two fields and its entries.

// withWaiting is the hash of one entry in each run that also covers waiting records. The first
// release's runs lack it and are rebuilt, while that release can still read these.
const withWaiting = 0

// Format is the envelope of a run's header.
var Format = disk.Envelope{Magic: "raftmq keys", Version: 1}

const (
	entryBytes     = 16
	bucketBytes    = 12
	bucketEntries  = 64
	headerFields   = 5
	maxFileEntries = 2 * maxRunEntries // a run is sealed between records, which have at most 16,384 keys
)

var (
	headerBytes = Format.Overhead() + 8*headerFields
	be          = binary.BigEndian
)

// ErrDamaged means that a run is missing or fails its checks.
var ErrDamaged = errors.New("the key index is damaged")

type entry struct {
	hash   uint64
	offset commitlog.Offset
}

// span is what a run covers.
type span struct {
	commitlog.Range
	firstTime, lastTime int64
	entries             int
}

func (s span) buckets() int             { return s.entries/bucketEntries + 1 }
func (s span) bucketOf(hash uint64) int { return int((hash >> 32) * uint64(s.buckets()) >> 32) }
func (s span) bucketAt(i int) int       { return headerBytes + i*bucketBytes }
func (s span) entryAt(i int) int        { return s.bucketAt(s.buckets()) + i*entryBytes }

func encodeRun(s span, entries []entry) []byte {
	var header []byte
	for _, field := range [headerFields]int64{int64(s.From), int64(s.To), s.firstTime, s.lastTime, int64(s.entries)} {
		header = be.AppendUint64(header, uint64(field))
	}
	file := make([]byte, s.entryAt(s.entries))
	copy(file, Format.Wrap(header))

	// A counting sort: next[b] starts as bucket b's first entry and ends after its last.
	next := make([]int, s.buckets()+1)
	for _, e := range entries {
		next[s.bucketOf(e.hash)+1]++
	}
	for b := range s.buckets() {
		next[b+1] += next[b]
	}
	for _, e := range entries {
		b := s.bucketOf(e.hash)
		at := file[s.entryAt(next[b]):]
		be.PutUint64(at, e.hash)
		be.PutUint64(at[8:], uint64(e.offset))
		next[b]++
	}
	first := 0
	for b, end := range next[:s.buckets()] {
		bucket := file[s.bucketAt(b):]
		be.PutUint32(bucket, uint32(first))
		be.PutUint32(bucket[4:], uint32(end-first))
		be.PutUint32(bucket[8:], bucketSum(bucket, file[s.entryAt(first):s.entryAt(end)]))
		first = end
	}
	return file
}

func bucketSum(bucket, entries []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(bucket[:8]), crc32.IEEETable, entries)
}

func readSpan(f io.ReaderAt) (span, error) {
	frame := make([]byte, headerBytes)
	if _, err := f.ReadAt(frame, 0); err != nil {
		return span{}, err
	}
	header, err := Format.Unwrap(frame)
	if err != nil {
		return span{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	field := func(i int) int64 { return int64(be.Uint64(header[8*i:])) }
	if field(4) < 0 || field(4) > maxFileEntries {
		return span{}, ErrDamaged
	}
	return span{commitlog.Range{From: commitlog.Offset(field(0)), To: commitlog.Offset(field(1))}, field(2), field(3), int(field(4))}, nil
}

// readCurrentSpan is readSpan that refuses a run without waiting records.
func readCurrentSpan(f io.ReaderAt) (span, error) {
	s, err := readSpan(f)
	if err != nil {
		return s, err
	}
	entries, err := readBucket(f, s, s.bucketOf(withWaiting))
	if err == nil && len(matching(entries, withWaiting)) == 0 {
		err = errors.New("the run leaves waiting records out")
	}
	return s, err
}

func readBucket(f io.ReaderAt, s span, b int) ([]entry, error) {
	bucket := make([]byte, bucketBytes)
	if _, err := f.ReadAt(bucket, int64(s.bucketAt(b))); err != nil {
		return nil, err
	}
	first, count := be.Uint32(bucket), be.Uint32(bucket[4:])
	if uint64(first)+uint64(count) > uint64(s.entries) {
		return nil, ErrDamaged
	}
	encoded := make([]byte, count*entryBytes)
	if _, err := f.ReadAt(encoded, int64(s.entryAt(int(first)))); err != nil {
		return nil, err
	}
	if bucketSum(bucket, encoded) != be.Uint32(bucket[8:]) {
		return nil, ErrDamaged
	}
	entries := make([]entry, count)
	for i := range entries {
		at := encoded[i*entryBytes:]
		entries[i] = entry{be.Uint64(at), commitlog.Offset(be.Uint64(at[8:]))}
	}
	return entries, nil
}

// withRun opens a run. A missing, short or unreadable file counts as damage.
func withRun(fsys disk.FS, path string, use func(disk.File) error) error {
	err := disk.With(fsys, path, os.O_RDONLY, use)
	if disk.IsLost(err) {
		err = fmt.Errorf("%w: missing, cut short or unreadable", ErrDamaged)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Dump prints a run.
func Dump(w io.Writer, fsys disk.FS, path string) error {
	return withRun(fsys, path, func(f disk.File) error {
		s, err := readSpan(f)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(w, "key index: from=%d to=%d firstTime=%d lastTime=%d entries=%d\n", s.From, s.To, s.firstTime, s.lastTime, s.entries)
		for b := 0; b < s.buckets() && err == nil; b++ {
			var entries []entry
			entries, err = readBucket(f, s, b)
			for _, e := range entries {
				_, err = fmt.Fprintf(w, "hash=%016x offset=%d\n", e.hash, e.offset)
			}
		}
		return err
	})
}
