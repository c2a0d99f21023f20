//go:build java

package differential

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
)

// pin is a difference that is on purpose: an entry of the page, and "path: RocketMQ's | raftmq's".
// A dash is a value that is absent, and * matches any text.
type pin struct{ entry, line string }

func pins(entry string, lines ...string) (all []pin) {
	for _, line := range lines {
		all = append(all, pin{entry, line})
	}
	return all
}

func matches(pattern, text string) bool {
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `$`).MatchString(text)
}

// coverage is what all the subjects have shown.
type coverage struct {
	sync.Mutex
	codes   map[int]bool
	entries map[string]bool
	pins    map[pin]bool
}

func compare(t *testing.T, theirs, ours []*row, seen *coverage) {
	require.Len(t, ours, len(theirs), "the subject must make the same requests of both")
	seen.Lock()
	defer seen.Unlock()
	for i, r := range theirs {
		seen.codes[r.request] = true
		faults, used := judge(r, ours[i])
		for _, p := range used {
			seen.entries[p.entry], seen.pins[p] = true, true
		}
		if len(faults) > 0 {
			t.Errorf("%s, %q, request %d (RocketMQ | raftmq)\n%s\nremarks: %.300q | %.300q",
				r.place, r.name, r.request, strings.Join(faults, "\n"), r.Remark, ours[i].Remark)
		}
	}
	t.Log(len(theirs), "rows")
}

// judge returns what is wrong with a row's two answers, and the pins that explain the rest.
func judge(theirs, ours *row) (faults []string, used []pin) {
	if theirs.Code != theirs.want {
		faults = append(faults, fmt.Sprintf("the row says that RocketMQ answers %d, but it answers %d", theirs.want, theirs.Code))
	}
	allowed := slices.Concat(theirs.pins, everywhere)
	if theirs.Code != protocol.Success {
		allowed = append(allowed, inRefusals...)
	}
	for _, line := range differences(theirs.answer, ours.answer) {
		if at := slices.IndexFunc(allowed, func(p pin) bool { return matches(p.line, line) }); at >= 0 {
			used = append(used, allowed[at])
		} else {
			faults = append(faults, fmt.Sprintf("not listed: %.300s", line))
		}
	}
	for _, p := range theirs.pins {
		if !slices.Contains(used, p) {
			faults = append(faults, "listed, but does not occur: "+p.line)
		}
	}
	return faults, used
}

func differences(theirs, ours answer) (lines []string) {
	paths := []string{"code"}
	if theirs["code"] == ours["code"] {
		paths = slices.AppendSeq(slices.Collect(maps.Keys(theirs)), maps.Keys(ours))
		slices.Sort(paths)
	}
	for _, path := range slices.Compact(paths) {
		if a, b := theirs.show(path), ours.show(path); a != b {
			lines = append(lines, fmt.Sprintf("%s: %s | %s", path, a, b))
		}
	}
	return lines
}

func (a answer) show(path string) string {
	if value, ok := a[path]; ok {
		return cmp.Or(value, `""`)
	}
	return "-"
}
