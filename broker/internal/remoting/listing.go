package remoting

import (
	"hash/crc32"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/transport"
)

// pageFields name the fields of a request for one page of a table, and that of its response.
type pageFields struct{ skip, limit, total string }

// withPage answers with a table of settings, which RocketMQ 5's tools read page by page and earlier ones
// whole. tables encodes the page. The data version is a checksum of all the rows, and a tool starts
// again when that changes between two pages.
func withPage[T any, P interface {
	*T
	codec.Value
}](c *call, fields pageFields, rows []T, name func(T) string, tables func(page []T) map[string]any) (*transport.Command, error) {
	total := int64(len(rows))
	skip, limit := c.int64Or(fields.skip, 0), c.int64Or(fields.limit, max(total, 1))
	if skip < 0 || limit < 1 {
		c.reject("%s is %d and %s is %d; give at least 0 and 1", fields.skip, skip, fields.limit, limit)
	}
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	slices.SortFunc(rows, func(a, b T) int { return strings.Compare(name(a), name(b)) })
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
	body := tables(rows)
	body["dataVersion"] = map[string]uint32{"counter": sum >> 1, "stateVersion": 0, "timestamp": 0}
	response, err := withJSON(body)
	response.Fields.AddInt(fields.total, total)
	return response, err
}
