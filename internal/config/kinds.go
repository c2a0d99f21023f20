package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var (
	text = kind[string]{name: "text", parse: func(s string) (string, error) { return s, nil }}
	path = kind[string]{name: "path", parse: text.parse}
	port = kind[int]{name: "port", parse: between(1, math.MaxUint16).parse}

	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	name        = kind[string]{name: "name", parse: func(s string) (string, error) {
		if !namePattern.MatchString(s) {
			return "", fmt.Errorf("%q is not a name: use 1 to 63 letters, digits, '.', '_' or '-', starting with a letter or digit", s)
		}
		return s, nil
	}}

	boolean = kind[bool]{name: "bool", parse: func(s string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return false, fmt.Errorf("%q is neither true nor false", s)
	}}

	level = kind[slog.Level]{name: "level", parse: func(s string) (l slog.Level, err error) {
		if l.UnmarshalText([]byte(s)) != nil {
			return 0, fmt.Errorf("%q is not one of debug, info, warn, error", s)
		}
		return l, nil
	}}

	size = sizeBetween(0, 1<<60)
)

// age is a time for which messages are kept, or 0 for no limit.
var age = kind[time.Duration]{name: "duration", parse: func(s string) (time.Duration, error) {
	d, err := ParseDuration(s)
	if err == nil && d > 0 && d < time.Second {
		err = fmt.Errorf("%q would drop messages before anyone reads them: use 1s or more", s)
	}
	return d, err
}}

// delay is a wait that the broker keeps as a time in milliseconds.
var delay = kind[time.Duration]{name: "duration", parse: func(s string) (time.Duration, error) {
	d, err := ParseDuration(s)
	if err == nil && (d < time.Millisecond || d > 366*24*time.Hour) {
		err = fmt.Errorf("%q is out of range: use 1ms to 366d", s)
	}
	return d, err
}}

func between(least, most int) kind[int] {
	return kind[int]{name: "number", parse: func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, most)
		}
		return n, nil
	}}
}

func oneOf(choices ...string) kind[string] {
	return kind[string]{name: "word", parse: func(s string) (string, error) {
		if lower := strings.ToLower(s); slices.Contains(choices, lower) {
			return lower, nil
		}
		return "", fmt.Errorf("%q is not one of %s", s, strings.Join(choices, ", "))
	}}
}

func sizeBetween(least, most int64) kind[int64] {
	return kind[int64]{name: "size", parse: func(s string) (int64, error) {
		n, err := ParseSize(s)
		if err == nil && (n < least || n > most) {
			err = fmt.Errorf("%q is out of range: use %s to %s", s, formatSize(least), formatSize(most))
		}
		return n, err
	}}
}

// ParseSize reads a count of bytes such as 4096, 10GB or 512MiB.
func ParseSize(s string) (int64, error) {
	n, err := humanize.ParseBytes(s)
	// The library drops commas, which would turn 1,5GB into 15GB.
	if err != nil || n > math.MaxInt64 || strings.Contains(s, ",") {
		return 0, fmt.Errorf("%q is not a size: write it like 4096, 512MiB or 1.5GB", s)
	}
	return int64(n), nil
}

func formatSize(bytes int64) string {
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(bytes)))
}

var daysPattern = regexp.MustCompile(`^(\d{1,5})d(\d.*)?$`)

// ParseDuration reads what time.ParseDuration does, and whole days before it, as in 7d or 1d12h.
func ParseDuration(s string) (time.Duration, error) {
	var days time.Duration
	rest := s
	if match := daysPattern.FindStringSubmatch(s); match != nil {
		n, _ := strconv.Atoi(match[1]) // five digits at most
		days, rest = time.Duration(n)*24*time.Hour, "0s"+match[2]
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || days+d < 0 {
		return 0, fmt.Errorf("%q is not a duration: write it like 90s, 72h or 7d", s)
	}
	return days + d, nil
}

var errEmpty = errors.New("it cannot be empty")
