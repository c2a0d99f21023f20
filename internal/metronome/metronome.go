// Package metronome keeps a process's periodic duties in step. What an idle node costs is mostly the
// waking of it, so duties whose periods are multiples of 100 ms share one.
package metronome

import "time"

var start = time.Now()

// Until returns the time until the next beat of a period.
func Until(period time.Duration) time.Duration { return period - time.Since(start)%period }

// Next delivers the next beat of a period.
func Next(period time.Duration) <-chan time.Time { return time.After(Until(period)) }
