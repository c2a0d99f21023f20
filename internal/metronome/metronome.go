// Package metronome keeps a process's periodic duties in step. What an idle node costs is mostly the
// waking of it, so duties whose periods are multiples of 200 ms share one.
package metronome

import "time"

// start is a whole minute, so that peers' heartbeats arrive on the beat too. It keeps its monotonic
// reading, so a step of the clock makes no extra beat.
var start = func() time.Time {
	now := time.Now()
	return now.Add(-time.Duration(now.UnixNano()) % time.Minute)
}()

// Until returns the time until the next beat of a period. A simulated clock may be before start.
func Until(period time.Duration) time.Duration {
	return period - (time.Since(start)%period+period)%period
}

// Next delivers the next beat of a period.
func Next(period time.Duration) <-chan time.Time { return time.After(Until(period)) }
