package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADigestAtAComparePointTellsReplicasApart(t *testing.T) {
	digest := func(before, after Command) Digest {
		r := newReplica(t)
		var atPoint *Checkpoint
		r.Watch(func(event Event) {
			if event == (ComparePointReached{"m"}) {
				atPoint, _ = r.Checkpoint()
			}
		})
		r.do(topicWith("T", 1), appendOf("T", 0, "a"), before, &ComparePoint{"m"}, after)
		d, err := atPoint.Digest(t.Context())
		require.NoError(t, err)
		return d
	}
	base := digest(appendOf("T", 0, "b"), appendOf("T", 0, "later"))
	require.Equal(t, base, digest(appendOf("T", 0, "b"), &DeleteTopic{Name: "T"}), "what follows the point counted")
	require.NotEqual(t, base.Segments, digest(appendOf("T", 0, "c"), &ComparePoint{}).Segments)

	at := ConsumerGroupQueue{Topic: "T", ConsumerGroup: "g"}
	one, other := digest(&CommitOffset{at, 0}, &ComparePoint{}), digest(&CommitOffset{at, 1}, &ComparePoint{})
	require.Equal(t, one.Digest, other.Digest)
	require.NotEqual(t, one.Tables["offsets"], other.Tables["offsets"])
}
