package config

import (
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/internal/notation"
	"github.com/raftmq/raftmq/internal/settings"
)

var (
	text = kind[string]{name: "text", parse: func(s string) (string, error) { return s, nil }}
	path = kind[string]{name: "path", parse: text.parse}
	port = kind[int]{name: "port", parse: between(1, math.MaxUint16).parse}

	portOrOff = kind[int]{name: "port", parse: func(s string) (int, error) {
		if strings.EqualFold(s, "off") {
			return 0, nil
		}
		number, err := port.parse(s)
		if err != nil {
			return 0, fmt.Errorf("%w, or off", err)
		}
		return number, nil
	}}

	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	name        = kind[string]{name: "name", parse: func(s string) (string, error) {
		if !namePattern.MatchString(s) {
			return "", fmt.Errorf("%q is not a name: use 1 to 63 letters, digits, '.', '_' or '-', starting with a letter or digit", s)
		}
		return s, nil
	}}

	boolean = kind[bool]{name: "bool", parse: notation.ParseBool}

	level = kind[slog.Level]{name: "level", parse: func(s string) (l slog.Level, err error) {
		if l.UnmarshalText([]byte(s)) != nil {
			return 0, fmt.Errorf("%q is not one of debug, info, warn, error", s)
		}
		return l, nil
	}}

	size  = sizeBetween(0, 1<<60)
	delay = kind[time.Duration]{name: "duration", parse: settings.ParseDelay}
)

func between(least, most int) kind[int] {
	return kind[int]{name: "number", parse: func(s string) (int, error) { return notation.ParseNumber(s, least, most) }}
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
	return kind[int64]{name: "size", parse: func(s string) (int64, error) { return notation.ParseSizeBetween(s, least, most) }}
}

// auto is a size that the node fits to its volume.
const auto = "auto"

// orAuto also reads auto, as the value that stands for it.
func orAuto(k kind[int64], fitted int64) kind[int64] {
	return kind[int64]{name: k.name, parse: func(s string) (int64, error) {
		if strings.EqualFold(s, auto) {
			return fitted, nil
		}
		return k.parse(s)
	}}
}
