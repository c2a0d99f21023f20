package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/internal/notation"
)

// Limits of the settings.
const (
	// MaxMessageBytes leaves room for headers in the 16 MiB frame that clients accept.
	MaxMessageBytes = 15 << 20
	MaxDelayLevels  = 1000
	maxTextBytes    = 32 << 10
	// recordOverheadBytes bounds what a segment needs beyond a message's body:
	// 32 KiB of properties, the header, the topic and the closing blank record.
	recordOverheadBytes = 33 << 10
)

// forever is the retention of 0.
const forever = "forever"

// Setting is one of the cluster's settings, under the name of its flag.
type Setting[T any] struct {
	Name string
	// Default is written as a user would write it.
	Default string
	// Parse reads what a user wrote, in any place, and refuses what is out of range.
	Parse func(string) (T, error)

	write func(T) string
	read  func(string) (T, error) // what write wrote, which was checked when it was stored
	field func(*Values) *T
}

// The cluster's settings.
var (
	Retention = Setting[time.Duration]{"retention", "72h", parseAge, formatAge, readAge,
		func(v *Values) *time.Duration { return &v.Retention }}
	RetentionSize = Setting[int64]{"retention-size", "0", notation.ParseSize, notation.FormatSize, notation.ParseSize,
		func(v *Values) *int64 { return &v.RetentionBytes }}
	DelayLevels = Setting[[]time.Duration]{"delay-levels", "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h", parseLevels, formatLevels, readLevels,
		func(v *Values) *[]time.Duration { return &v.DelayLevels }}
	TransactionTimeout = Setting[time.Duration]{"transaction-timeout", "6s", ParseDelay, notation.FormatDuration, notation.ParseDuration,
		func(v *Values) *time.Duration { return &v.Transactions.Timeout }}
	TransactionCheckInterval = Setting[time.Duration]{"transaction-check-interval", "30s", ParseDelay, notation.FormatDuration, notation.ParseDuration,
		func(v *Values) *time.Duration { return &v.Transactions.CheckInterval }}
	TransactionMaxChecks = Setting[int]{"transaction-max-checks", "15", parseChecks, strconv.Itoa, strconv.Atoi,
		func(v *Values) *int { return &v.Transactions.MaxChecks }}
	AutoCreateTopics = Setting[bool]{"auto-create-topics", "true", notation.ParseBool, strconv.FormatBool, strconv.ParseBool,
		func(v *Values) *bool { return &v.AutoCreateTopics }}
	AutoCreateGroups = Setting[bool]{"auto-create-groups", "true", notation.ParseBool, strconv.FormatBool, strconv.ParseBool,
		func(v *Values) *bool { return &v.AutoCreateGroups }}
	MaxMessageSize = Setting[int]{"max-message-size", "4MiB", parseMessageSize, formatMessageSize, readMessageSize,
		func(v *Values) *int { return &v.MaxMessageBytes }}
	ACL = Setting[bool]{"acl", "false", notation.ParseBool, strconv.FormatBool, strconv.ParseBool,
		func(v *Values) *bool { return &v.ACL }}
	OpenRoutes = Setting[bool]{"open-routes", "false", notation.ParseBool, strconv.FormatBool, strconv.ParseBool,
		func(v *Values) *bool { return &v.OpenRoutes }}
	Replicas = Setting[int]{"replicas", "auto", parseReplicas, formatReplicas, parseReplicas,
		func(v *Values) *int { return &v.Replicas }}
	HealAfter = Setting[time.Duration]{"heal-after", "15m", parseHealAfter, formatHealAfter, parseHealAfter,
		func(v *Values) *time.Duration { return &v.HealAfter }}
	MoveRate = Setting[int64]{"move-rate", "32MiB", parseMoveRate, notation.FormatSize, notation.ParseSize,
		func(v *Values) *int64 { return &v.MoveRate }}
)

// entry is a Setting of any type, seen through its text.
type entry struct {
	name, preset string
	normalize    func(string) (string, error)
	get          func(*Values) string
	put          func(*Values, string)
}

func (s Setting[T]) entry() entry {
	return entry{
		name: s.Name, preset: s.Default,
		normalize: func(text string) (string, error) {
			value, err := s.Parse(text)
			return s.write(value), err
		},
		get: func(v *Values) string { return s.write(*s.field(v)) },
		put: func(v *Values, text string) {
			if value, err := s.read(text); err == nil {
				*s.field(v) = value
			}
		},
	}
}

var all = []entry{
	Retention.entry(), RetentionSize.entry(), DelayLevels.entry(),
	TransactionTimeout.entry(), TransactionCheckInterval.entry(), TransactionMaxChecks.entry(),
	AutoCreateTopics.entry(), AutoCreateGroups.entry(), MaxMessageSize.entry(), ACL.entry(), OpenRoutes.entry(),
	Replicas.entry(), HealAfter.entry(), MoveRate.entry(),
}

// Names lists the cluster's settings.
func Names() (names []string) {
	for _, e := range all {
		names = append(names, e.name)
	}
	return names
}

func find(name string) (entry, error) {
	if i := slices.IndexFunc(all, func(e entry) bool { return e.name == name }); i >= 0 {
		return all[i], nil
	}
	return entry{}, fmt.Errorf("%.60q is no setting of the cluster, which has %s; any other setting is a node's own, so change it in that node's flags or file",
		name, strings.Join(Names(), ", "))
}

// CheckName refuses a name that no setting of the cluster has.
func CheckName(name string) error {
	_, err := find(name)
	return err
}

// Normalize checks a value as a user wrote it, and returns the one spelling in which it is stored and compared.
func Normalize(name, text string) (string, error) {
	e, err := find(name)
	if err != nil {
		return "", err
	}
	if len(text) > maxTextBytes {
		return "", fmt.Errorf("%s: the value has %d bytes; give at most %d", name, len(text), maxTextBytes)
	}
	if text, err = e.normalize(strings.TrimSpace(text)); err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

func readAge(s string) (time.Duration, error) {
	if strings.EqualFold(s, forever) {
		return 0, nil
	}
	return notation.ParseDuration(s)
}

func parseAge(s string) (time.Duration, error) {
	d, err := readAge(s)
	if err == nil && d > 0 && d < time.Second {
		err = fmt.Errorf("%q would drop messages before anyone reads them: use 1s or more", s)
	}
	return d, err
}

func formatAge(d time.Duration) string {
	if d == 0 {
		return forever
	}
	return notation.FormatDuration(d)
}

// ParseDelay reads a wait that the broker keeps as a time in milliseconds.
func ParseDelay(s string) (time.Duration, error) {
	d, err := notation.ParseDuration(s)
	if err == nil && (d < time.Millisecond || d > 366*24*time.Hour) {
		err = fmt.Errorf("%q is out of range: use 1ms to 366d", s)
	}
	return d, err
}

func readLevels(s string) ([]time.Duration, error) {
	return notation.ParseList(s, notation.ParseDuration)
}

func parseLevels(s string) ([]time.Duration, error) {
	levels, err := notation.ParseList(s, ParseDelay)
	if err == nil {
		err = CheckLevels(levels)
	}
	return levels, err
}

// CheckLevels refuses too few delay levels, or too many.
func CheckLevels(levels []time.Duration) error {
	switch {
	case len(levels) == 0:
		return fmt.Errorf("it cannot be empty; give 1 to %d delays", MaxDelayLevels)
	case len(levels) > MaxDelayLevels:
		return fmt.Errorf("it has %d delays; give at most %d", len(levels), MaxDelayLevels)
	}
	return nil
}

func formatLevels(levels []time.Duration) string {
	words := make([]string, len(levels))
	for i, level := range levels {
		words[i] = notation.FormatDuration(level)
	}
	return strings.Join(words, " ")
}

func parseChecks(s string) (int, error) { return notation.ParseNumber(s, 1, 100_000) }

func parseMessageSize(s string) (int, error) {
	n, err := notation.ParseSizeBetween(s, 1<<10, MaxMessageBytes)
	return int(n), err
}

func readMessageSize(s string) (int, error) {
	n, err := notation.ParseSize(s)
	return int(n), err
}

func formatMessageSize(bytes int) string { return notation.FormatSize(int64(bytes)) }

// CheckMessageSize refuses a largest message that no segment of this size can hold.
func CheckMessageSize(messageBytes, segmentBytes int64) error {
	if messageBytes+recordOverheadBytes > segmentBytes {
		return fmt.Errorf("%s cannot hold the largest message, %s and %s of headers",
			notation.FormatSize(segmentBytes), notation.FormatSize(messageBytes), notation.FormatSize(recordOverheadBytes))
	}
	return nil
}

// CheckRetentionSize refuses a size limit that segments of this size cannot keep.
func CheckRetentionSize(retentionBytes, segmentBytes int64) error {
	if retentionBytes != 0 && retentionBytes < 2*segmentBytes {
		return fmt.Errorf("%s is less than two segments, and messages go a whole segment at a time; use %s or more",
			notation.FormatSize(retentionBytes), notation.FormatSize(2*segmentBytes))
	}
	return nil
}
