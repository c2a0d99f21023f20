package stats

import (
	"slices"
	"time"
)

// Figure is something that is counted. Nodes exchange counts by position, so add new ones at the end.
type Figure int

// The figures. Those before Sent are kept for each topic and consumer group, and all are kept as sums.
const (
	// Stored counts the messages that reached a queue, by whatever way.
	Stored Figure = iota
	SentBytes
	// Delivered counts the messages that pulls and pops handed to consumers, again if they came again.
	Delivered
	DeliveredBytes
	SentBack

	// Sent counts the messages that producers were told are stored.
	Sent
	// Hits and Misses count the pulls and pops that got something, and nothing.
	Hits
	Misses
	TimersSet
	TimersEnded
	// firstSendTime counts the sends in the first of the SendTimes, and the others follow it.
	firstSendTime
	figures = firstSendTime + Figure(len(SendTimes))
)

// Key names a figure of a topic, or of a consumer group on one. With no topic it names the sum over all.
type Key struct {
	Figure
	Topic, ConsumerGroup string
}

// SendTimes are where the spans begin in which the times of sends are counted, in milliseconds.
var SendTimes = [...]int64{0, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 3000, 4000, 5000, 10_000}

func sendTime(took time.Duration) Figure {
	span, _ := slices.BinarySearch(SendTimes[1:], took.Milliseconds()+1)
	return firstSendTime + Figure(span)
}

// Distribution counts the sends in each of the SendTimes.
type Distribution [len(SendTimes)]int64

// Between counts those that took at least from and under to milliseconds. Each must be where a span begins, or beyond all.
func (d Distribution) Between(from, to int64) (count int64) {
	for span, begins := range SendTimes {
		if from <= begins && begins < to {
			count += d[span]
		}
	}
	return count
}

// Quantile estimates the milliseconds within which a share of the sends was answered.
func (d Distribution) Quantile(share float64) float64 {
	last := len(SendTimes) - 1
	rest := share * float64(d.Between(0, SendTimes[last]+1))
	if rest == 0 {
		return 0
	}
	for span, count := range d[:last] {
		if rest <= float64(count) {
			return float64(SendTimes[span]) + float64(SendTimes[span+1]-SendTimes[span])*rest/float64(count)
		}
		rest -= float64(count)
	}
	return float64(SendTimes[last])
}
