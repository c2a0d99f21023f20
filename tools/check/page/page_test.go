package page

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/tools/check/history"
)

func TestPageShowsTextAsTextAndNeedsNothingElse(t *testing.T) {
	const hostile = `</title><script src="//x"></script>`
	event := history.Event{Span: history.Span{Start: time.Second, End: 3 * time.Second}, Text: hostile}
	report := &history.Report{
		Faults: []history.Event{event}, Outages: []history.Event{event}, Leaders: []history.Event{event},
		Timeline: []history.Interval{
			{Span: history.Span{End: 2 * time.Second}, PerSecond: 400, Latency: history.Latency{P50: 1, P99: 10}},
			{Span: history.Span{Start: 2 * time.Second, End: 4 * time.Second}},
		},
	}
	report.Violate(history.Lost, hostile)
	html, err := Render(hostile, report)
	require.NoError(t, err)
	require.NotRegexp(t, `<script|src="|href=|url\(|NaN|ZgotmplZ`, string(html))
	for _, want := range []string{"A guarantee was broken", `class="fault" x="250" y="30" width="500"`, `d="M0 130V0H500V130H1000V130"`, `d="M0 0H500"`} {
		require.Contains(t, string(html), want)
	}
}

func TestEmptyRunStillHasAPage(t *testing.T) {
	html, err := Render("nothing", history.Judge(&history.History{}))
	require.NoError(t, err)
	require.Contains(t, string(html), history.Idle)
	require.NotContains(t, string(html), "NaN")
}
