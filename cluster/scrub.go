package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/metronome"
	"github.com/raftmq/raftmq/store"
)

const (
	// A node checks scrubBytes of one group in each scrubInterval, however many groups it has.
	scrubBytes    = 2 << 20
	scrubInterval = time.Second

	scrubComplaintInterval = time.Minute
)

// scrub has the groups' stores read all their files in the background, over and over. A store
// rebuilds what is derived, and its replica copies damaged records from a peer.
func (d *Directory) scrub(ctx context.Context) {
	var complained time.Time
	for turn := 0; loop.Sleep(ctx, metronome.Until(scrubInterval)) == nil; turn++ {
		groups := d.All()
		if len(groups) == 0 {
			continue
		}
		g := groups[turn%len(groups)]
		err := g.FSM().Store().Scrub(scrubBytes)
		if err != nil && !errors.Is(err, store.ErrClosed) && time.Since(complained) > scrubComplaintInterval {
			complained = time.Now()
			g.log.Error("the scrub cannot read a file", "error", err)
		}
	}
}
