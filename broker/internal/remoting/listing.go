package remoting

import (
	"hash/crc32"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/transport"
)

// listing is a table of settings that RocketMQ 5's tools read page by page. Earlier ones ask for all of it.
type listing[T any, P interface {
	*T
	codec.Value
}] struct {
	// skipField, limitField and totalField are the names of the request's fields, and of the response's.
	skipField, limitField, totalField string
	name                              func(T) string
	// body returns the tables of the response that hold these rows.
	body func([]T) map[string]any
}

// answer gives the page that was asked for, with a data version that is a checksum of all the rows.
// A tool starts again when that changes between two pages.
func (l listing[T, P]) answer(c *call, rows []T) (*transport.Command, error) {
	total := int64(len(rows))
	skip, limit := c.int64Or(l.skipField, 0), c.int64Or(l.limitField, max(total, 1))
	if skip < 0 || limit < 1 {
		c.reject("%s is %d and %s is %d; give at least 0 and 1", l.skipField, skip, l.limitField, limit)
	}
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	slices.SortFunc(rows, func(a, b T) int { return strings.Compare(l.name(a), l.name(b)) })
	var coder codec.Coder
	var encoded []byte
	var sum uint32
	for i := range rows {
		encoded, _ = coder.AppendVersion(encoded[:0], P(&rows[i]), fsm.Level)
		sum = crc32.Update(sum, crc32.IEEETable, encoded)
	}
	// The Java client stops when one row is left, so that one goes with the page before.
	if rows = rows[min(skip, total):]; limit < int64(len(rows))-1 {
		rows = rows[:limit]
	}
	body := l.body(rows)
	body["dataVersion"] = map[string]uint32{"counter": sum >> 1, "stateVersion": 0, "timestamp": 0}
	response, err := withJSON(body)
	response.Fields.AddInt(l.totalField, total)
	return response, err
}
