package chaos

import (
	"context"
	"fmt"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/tools/client"
)

const (
	canaryTopic = "raftmq-chaos-witness"
	canaryBytes = 2 << 10
)

// canary is a message whose acknowledgement shows that its group works, and whose presence shows that
// the group has not expired what it should keep.
type canary struct {
	queueOffset, logOffset int64
}

func (n *node) canaryQueue(group int) client.Queue {
	return client.Queue{Topic: canaryTopic, Address: n.address(brokerPort + 10*group)}
}

// sendCanaries sends a canary to each group through a node, until it is acknowledged.
func (c *testbed) sendCanaries(ctx context.Context, n *node) (canaries [groups]canary, err error) {
	for group := range canaries {
		err := c.retry(ctx, func(ctx context.Context) error {
			receipt, err := c.client.Send(ctx, n.canaryQueue(group), "", make([]byte, canaryBytes))
			if err == nil {
				canaries[group].queueOffset = receipt.Offset
				_, canaries[group].logOffset, err = record.ParseOffsetID(receipt.OffsetID)
			}
			return err
		})
		if err != nil {
			return canaries, fmt.Errorf("a send to group %d through %s: %w", group, n.name, err)
		}
	}
	return canaries, nil
}

// requireKept fails if a canary has gone sooner than the cluster's retention by size explains.
func (c *testbed) requireKept(ctx context.Context, n *node, canaries [groups]canary) error {
	for group, sent := range canaries {
		var first, end int64
		err := c.manage(ctx, n, func(ctx context.Context, admin *cluster.Admin) (err error) {
			if first, err = c.client.MinOffset(ctx, n.canaryQueue(group)); err != nil || first <= sent.queueOffset {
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
		if first > sent.queueOffset && end-sent.logOffset < retentionBytes-segmentBytes {
			return violation{Expired, fmt.Errorf("group %d has removed a message that is only %d bytes from its CommitLog's end", group, end-sent.logOffset)}
		}
	}
	return nil
}
