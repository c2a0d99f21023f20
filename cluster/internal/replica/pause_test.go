package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPause(t *testing.T) {
	const ms = time.Millisecond
	type phase struct{ commit, lasts time.Duration }
	for name, c := range map[string]struct {
		phases           []phase
		awaited, waiting int
		want             time.Duration
	}{
		"the first commit":               {[]phase{{50 * ms, 50 * ms}}, 10, 1, 0},
		"a fast disk":                    {[]phase{{ms, time.Second}}, 10, 1, 0},
		"a slow disk":                    {[]phase{{20 * ms, time.Second}}, 10, 1, 0},
		"one late commit":                {[]phase{{ms, time.Second}, {8 * ms, 8 * ms}}, 10, 1, 0},
		"some congestion":                {[]phase{{ms, time.Second}, {3 * ms, time.Second}}, 10, 1, 3 * ms},
		"much congestion":                {[]phase{{ms, time.Second}, {100 * ms, time.Second}}, 10, 1, maxPause},
		"congestion that has passed":     {[]phase{{ms, time.Second}, {100 * ms, time.Second}, {ms, 50 * ms}}, 10, 1, 0},
		"a disk that has become slow":    {[]phase{{ms, time.Second}, {20 * ms, 61 * time.Second}}, 10, 1, 0},
		"a lone sender":                  {[]phase{{ms, time.Second}, {100 * ms, time.Second}}, 1, 1, 0},
		"all the senders have come back": {[]phase{{ms, time.Second}, {100 * ms, time.Second}}, 10, 10, 0},
	} {
		var p pause
		now := time.Unix(1e9, 0)
		for _, phase := range c.phases {
			for range phase.lasts / phase.commit {
				now = now.Add(phase.commit)
				p.begin(now, phase.commit, c.awaited)
			}
		}
		assert.InDelta(t, c.want, p.left(now, c.waiting), float64(time.Microsecond), name)
		assert.Zero(t, p.left(now.Add(maxPause), c.waiting), name)
	}
}
