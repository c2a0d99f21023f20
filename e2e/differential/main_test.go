//go:build java

// Package differential sends one table of requests to raftmq and to RocketMQ, and compares the answers.
// It needs a JDK of version 17 or later and Maven: go test -tags java ./e2e/differential
//
// The table is in the files rows_*_test.go. Each subject there is a function that runs once against
// each server. A row that is answered differently must name an entry under "Differences in the
// answers" in docs/compatibility.md, and say what both answer.
package differential

import (
	"crypto/rand"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func TestMain(m *testing.M) { harness.Main(m) }

var subjects = map[string]func(*script){}

// subject adds rows to the table.
func subject(name string, rows func(*script)) bool {
	subjects[name] = rows
	return true
}

func TestAnswers(t *testing.T) {
	theirs, ours := launchRocketMQ(t), startRaftmq(t)
	theirs.awaitBroker(t)
	for _, s := range []server{theirs, ours} { // so that no row's message is at offset 0, which also means none
		harness.Dial(t, s.broker).Send("first", 0, "tag", "body")
	}
	seen := &coverage{codes: map[int]bool{}, entries: map[string]bool{}, pins: map[pin]bool{}}

	var running sync.WaitGroup
	for name, rows := range subjects {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				prefix := "dx" + strings.ToLower(rand.Text()[:6]) + "_"
				compare(t, play(t, theirs, prefix, rows), play(t, ours, prefix, rows), seen)
			})
		})
	}
	running.Wait()

	listed := listedDifferences(t)
	for entry := range seen.entries {
		if !slices.Contains(listed, entry) {
			t.Errorf("a row differs under %q, which docs/compatibility.md does not list", entry)
		}
	}
	if t.Failed() || strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		return // not every row has run
	}
	for _, entry := range listed {
		if !seen.entries[entry] {
			t.Errorf("docs/compatibility.md lists %q, which no row shows", entry)
		}
	}
	for _, p := range slices.Concat(everywhere, inRefusals) {
		if !seen.pins[p] {
			t.Errorf("no answer differs any more in %q", p.line)
		}
	}
	// The broker takes no handler for a code that has no name.
	for _, code := range slices.Sorted(maps.Keys(protocol.RequestNames)) {
		if !seen.codes[code] {
			t.Errorf("request %d, %s, has no row", code, protocol.RequestNames[code])
		}
	}
}

// listedDifferences returns the first column of the page's table.
func listedDifferences(t *testing.T) (entries []string) {
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "compatibility.md"))
	require.NoError(t, err)
	table := regexp.MustCompile(`(?s)\n#+ Differences in the answers\n.*?---\|\n(.*?)\n\n`).FindSubmatch(page)
	require.NotNil(t, table, "docs/compatibility.md has no table of differences")
	for line := range strings.Lines(string(table[1])) {
		entries = append(entries, strings.TrimSpace(strings.Split(line, "|")[1]))
	}
	return entries
}
