package chaos

import (
	"context"
	"fmt"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/tools/client"
)

const (
	witnessTopic = "raftmq-chaos-witness"
	witnessBytes = 2 << 10
)

// witness is a message whose acknowledgement shows that its group works, and whose presence shows that
// the group has not expired what it should keep.
type witness struct {
	queueOffset, logOffset int64
}

func (n *node) witnessQueue(group int) client.Queue {
	return client.Queue{Topic: witnessTopic, Address: n.address(brokerPort + 10*group)}
}

// plant sends a witness to each group through a node, until it is acknowledged.
func (c *testbed) plant(ctx context.Context, n *node) (planted [groups]witness, err error) {
	for group := range planted {
		err := c.persist(ctx, func(ctx context.Context) error {
			receipt, err := c.client.Send(ctx, n.witnessQueue(group), "", make([]byte, witnessBytes))
			if err == nil {
				planted[group].queueOffset = receipt.Offset
				_, planted[group].logOffset, err = record.ParseOffsetID(receipt.OffsetID)
			}
			return err
		})
		if err != nil {
			return planted, fmt.Errorf("a send to group %d through %s: %w", group, n.name, err)
		}
	}
	return planted, nil
}

// requireKept fails if a witness has gone sooner than the cluster's retention by size explains.
func (c *testbed) requireKept(ctx context.Context, n *node, planted [groups]witness) error {
	for group, w := range planted {
		var first, end int64
		err := c.manage(ctx, n, func(ctx context.Context, admin *cluster.Admin) (err error) {
			if first, err = c.client.MinOffset(ctx, n.witnessQueue(group)); err != nil || first <= w.queueOffset {
				return err
			}
			status, err := admin.Status(ctx)
			if err != nil {
				return err
			}
			for _, r := range status.Groups[group].Replicas {
				end = max(end, r.ConfirmOffset)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if first > w.queueOffset && end-w.logOffset < retentionBytes-segmentBytes {
			return broken{Expired, fmt.Errorf("group %d has removed a message that is only %d bytes from its CommitLog's end", group, end-w.logOffset)}
		}
	}
	return nil
}
