package founding

import (
	"fmt"
	"strings"
)

// Settings are what all founders must have been given alike.
type Settings struct {
	Expect       int // 0 = this node is no founder
	ClusterName  string
	BrokerNames  []string // one for each group
	SegmentBytes int64
	// Fitted says that SegmentBytes follows from the node's disk. If so on all founders, the least counts.
	Fitted bool
	// Replicas is the number of each group's founders, or 0 for the default. The highest counts.
	Replicas int
	// Zone and VolumeBytes are each founder's own.
	Zone        string
	VolumeBytes int64
}

func (s Settings) compare(node string, theirs Settings) error {
	if s.Fitted && theirs.Fitted {
		theirs.SegmentBytes = s.SegmentBytes
	}
	for _, setting := range []struct {
		flag         string
		ours, theirs any
	}{
		{"--expect", s.Expect, theirs.Expect},
		{"--cluster-name", s.ClusterName, theirs.ClusterName},
		{"--groups", len(s.BrokerNames), len(theirs.BrokerNames)},
		{"--broker-names", strings.Join(s.BrokerNames, ","), strings.Join(theirs.BrokerNames, ",")},
		{"--segment-size", s.SegmentBytes, theirs.SegmentBytes},
	} {
		if setting.ours != setting.theirs {
			return fmt.Errorf("%w: %s is %v here and %v on %s; restart one of them so that all founders agree",
				ErrRefused, setting.flag, setting.ours, setting.theirs, node)
		}
	}
	return nil
}
