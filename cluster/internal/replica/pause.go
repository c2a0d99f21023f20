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
	// restTime is how long there is no pause after one that gathered nothing.
	restTime = time.Second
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
	restEnd time.Time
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
	left := p.end.Sub(now)
	switch {
	case waiting == 0 || waiting >= p.awaited || now.Before(p.restEnd):
	case left >= minPause:
		p.held = cmp.Or(p.held, waiting)
		return left
	case waiting == p.held: // as for a lone consumer, which acknowledges many messages and then pops once
		p.restEnd = now.Add(restTime)
	}
	return 0
}
