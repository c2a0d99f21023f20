package store_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// load appends 1 KiB messages with a unique key, 128 to a Confirm, over queues of ten topics.
type load struct {
	*node
	records []record.Record
	count   int
}

func newLoad(b *testing.B, queues int) *load {
	l := &load{node: newNode(b, withFS(nil), withSegments(store.DefaultSegmentBytes))}
	for i := range max(queues, 1024) {
		m := record.Message{Topic: fmt.Sprint("topic-", i%queues%10), QueueID: int32(i % queues / 10), Body: []byte(strings.Repeat("x", 1024))}
		m.Properties = m.Properties.With(record.PropUniqueKey, fmt.Sprintf("%032X", i)).With(record.PropTags, "TagA")
		l.records = append(l.records, record.Append(nil, &m))
	}
	return l
}

func (l *load) run(count int) *load {
	for range count {
		l.add(l.records[l.count%len(l.records)])
		if l.count++; l.count%128 == 0 {
			l.confirm()
		}
	}
	l.commit()
	return l
}

func BenchmarkAppendAndDispatch(b *testing.B) {
	for _, queues := range []int{8, 1000, 10_000} {
		b.Run(fmt.Sprint("queues=", queues), func(b *testing.B) {
			l := newLoad(b, queues).run(queues)
			l.open(l.stop()) // creates each queue's folder and file
			b.ReportAllocs()
			b.ResetTimer()
			l.run(b.N)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

func BenchmarkPull32(b *testing.B) {
	const count = 1 << 16
	l := newLoad(b, 1).run(count)
	l.open(l.stop())
	var entries []store.Entry
	var body []byte
	var err error
	b.ReportAllocs()
	for at := store.QueueOffset(0); b.Loop(); at = (at + 32) % count {
		entries, err = l.Entries(entries[:0], "topic-0", 0, at, 32)
		body = body[:0]
		for i := 0; i < 32 && err == nil; i++ {
			body, err = l.Read(body, "topic-0", 0, at+store.QueueOffset(i), entries[i])
		}
		require.NoError(b, err)
	}
}

func BenchmarkQuery(b *testing.B) {
	l := newLoad(b, 8).run(300_000)
	for b.Loop() {
		found, err := collect(l.Search(store.Query{Topic: "topic-0", Key: "absent", Unique: true}))
		require.NoError(b, err)
		require.Empty(b, found)
	}
}

func BenchmarkOpen10000Queues(b *testing.B) {
	l := newLoad(b, 10_000).run(10_000)
	checkpoint := l.stop()
	for b.Loop() {
		l.open(checkpoint)
		l.await()
		require.NoError(b, l.Close())
	}
}
