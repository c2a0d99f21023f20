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

func TestOnlyPausesThatKeepGatheringNothingAreGivenUp(t *testing.T) {
	var p pause
	now := time.Unix(1e9, 0)
	p.begin(now, time.Millisecond, 10)
	pauses := func(gathered int) bool {
		p.begin(now, time.Second, 10)
		left := p.left(now, 1)
		now = now.Add(left)
		assert.Zero(t, p.left(now, 1+gathered))
		return left > 0
	}
	for i := range 3 * maxFruitless {
		assert.True(t, pauses(i%maxFruitless/(maxFruitless-1)), "pause %d", i)
	}
	for range maxFruitless {
		assert.True(t, pauses(0))
	}
	assert.False(t, pauses(0))
	now = now.Add(restTime)
	assert.True(t, pauses(0))
}

func TestASenderThatComesBackEarlyIsAwaitedOnce(t *testing.T) {
	r := &Replica{}
	r.proposer = newProposer(r)
	s := newSequencer(&leadership{r: r})
	defer s.pauseOver.Stop()
	s.pause.begin(time.Now(), time.Millisecond, 0)
	send := func() { r.proposer.add(proposal{command: []byte{1}}) }

	send()
	s.cut(time.Now())
	s.appended = time.Now().Add(-time.Second)
	send() // a second sender
	s.noteCommit()
	send() // the first again, before the sequencer has run
	assert.True(t, s.isDue(2))
	assert.Equal(t, 2, s.pause.awaited)
}
