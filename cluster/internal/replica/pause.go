package replica

import (
	"cmp"
	"time"
)

const (
	maxPause = 8 * time.Millisecond
	// minPause is the shortest that is worth a timer.
	minPause = 200 * time.Microsecond
	// fastestWindow is how long the fastest commit is remembered, at the least.
	fastestWindow = 30 * time.Second
	// After maxFruitless pauses in a row that gathered nothing, there is none for restTime.
	maxFruitless = 4
	restTime     = time.Second
)

// pause holds back the next entry while commits are congested, so that more commands share its syncs.
// A commit that takes more than twice as long as the fastest has queued for a disk or a core. One that is
// slow only because the disk or the network is slow gives no pause, as that would relieve nothing.
type pause struct {
	usual         time.Duration // a moving average of the commits' times
	fastest       time.Duration // since windowStart
	fastestBefore time.Duration // in the window before
	windowStart   time.Time

	end     time.Time
	awaited int // commands
	held    int // those that it first held back

	fruitless int // pauses in a row
	restEnd   time.Time
}

// begin starts a pause after a commit. awaited counts the commands that it answered and those that wait.
// Senders that wait for answers can send no more than that, so it ends the pause, and a lone sender never waits.
func (p *pause) begin(now time.Time, took time.Duration, awaited int) {
	if p.windowStart.IsZero() {
		p.usual, p.fastest = took, took
	}
	if now.Sub(p.windowStart) > fastestWindow {
		p.windowStart, p.fastestBefore, p.fastest = now, p.fastest, took
	}
	p.usual += (took - p.usual) / 8
	p.fastest = min(p.fastest, took)
	queued := p.usual - 2*min(p.fastest, p.fastestBefore)
	p.end, p.awaited, p.held = now.Add(min(3*queued, maxPause)), awaited, 0
}

// left returns how much longer so many commands should wait for others.
func (p *pause) left(now time.Time, waiting int) time.Duration {
	if left := p.end.Sub(now); left >= minPause && 0 < waiting && waiting < p.awaited && !now.Before(p.restEnd) {
		p.held = cmp.Or(p.held, waiting)
		return left
	}
	switch {
	case p.held == 0:
	case waiting > p.held:
		p.fruitless = 0
	default: // as for a lone consumer, which acknowledges many messages and then pops once
		if p.fruitless++; p.fruitless >= maxFruitless {
			p.restEnd = now.Add(restTime)
		}
	}
	return 0
}
