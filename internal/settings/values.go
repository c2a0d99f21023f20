// Package settings describes the settings that belong to a cluster, and not to one of its nodes: their
// names and ranges, the table that the metadata keeps, and the rule by which flags change it.
package settings

import (
	"slices"
	"time"
)

// Values are the cluster's settings. DelayLevels is shared: change only a copy.
type Values struct {
	// Retention and RetentionBytes bound the age of messages, and the size of each group's CommitLog. 0 is no limit.
	Retention      time.Duration
	RetentionBytes int64
	// RetentionSet says that somebody chose Retention. Otherwise it is the default.
	RetentionSet bool
	// DelayLevels are the delays of level 1 and up, which retries use too.
	DelayLevels                        []time.Duration
	Transactions                       Transactions
	AutoCreateTopics, AutoCreateGroups bool
	MaxMessageBytes                    int
	// ACL denies whatever no user's rights allow.
	ACL bool
	// OpenRoutes exempts route lookups and the list of topics from that.
	OpenRoutes bool
	// Replicas is how many nodes hold each group, or 0 for the cluster's default.
	Replicas int
	// HealAfter is how long a node is down before its replicas are rebuilt elsewhere. 0 is never.
	HealAfter time.Duration
	// MoveRate is how many bytes a second a node takes of the replicas that move to it.
	MoveRate int64
}

// Transactions says when producers are asked about undecided transactions.
type Transactions struct {
	// Timeout is the wait for a verdict before the first check, and CheckInterval that between checks.
	Timeout, CheckInterval time.Duration
	// MaxChecks is how many checks a transaction gets before it is given up.
	MaxChecks int
}

// Texts holds normalized values by name. An empty one says that the setting is not set, and a missing one says nothing.
type Texts map[string]string

// Defaults returns the values of a cluster in which nothing is set.
func Defaults() (v Values) {
	for _, e := range all {
		e.put(&v, e.preset)
	}
	return v
}

// With returns v with the settings that texts sets.
func (v Values) With(texts Texts) Values {
	for _, e := range all {
		if text := texts[e.name]; text != "" {
			e.put(&v, text)
		}
	}
	v.RetentionSet = v.RetentionSet || texts[Retention.Name] != ""
	return v
}

// Texts spells out every value, set or not.
func (v Values) Texts() Texts {
	texts := Texts{}
	for _, e := range all {
		texts[e.name] = e.get(&v)
	}
	return texts
}

// Flags returns v as a node's flags. A value that is the default counts as set only if it is among those given.
func (v Values) Flags(given []string) Texts {
	flags := v.Texts()
	for _, e := range all {
		set := flags[e.name] != e.preset || slices.Contains(given, e.name)
		if e.name == Retention.Name {
			set = v.RetentionSet
		}
		if !set {
			flags[e.name] = ""
		}
	}
	return flags
}
