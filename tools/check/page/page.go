// Package page draws a check's report as one HTML file, with no script and no outside asset.
package page

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"strings"
	"time"

	"github.com/raftmq/raftmq/tools/check/history"
)

//go:embed page.html
var source string

var layout = template.Must(template.New("page").Funcs(template.FuncMap{
	"seconds": func(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) },
}).Parse(source))

// The size of a plot, in the units of the drawing.
const width, height = 1000, 130

type view struct {
	*history.Report
	Title                       string
	Plots                       []plot
	Times                       []tick
	FaultBands, Gaps, Handovers []band
}

type plot struct {
	Title string
	Top   int
	Ticks []tick
	Lines []line
}

type line struct{ Class, Path string }

type tick struct {
	At    float64
	Label string
}

// band is an event's place on the time axis.
type band struct {
	history.Event
	Number   int
	X, Width float64
}

// LabelY puts neighbours' numbers on different rows.
func (b band) LabelY() int { return 26 - b.Number%2*13 }

// Render returns the page.
func Render(title string, r *history.Report) ([]byte, error) {
	end, fastest, slowest := time.Second, 1.0, 10.0
	for _, i := range r.Timeline {
		end, fastest, slowest = max(end, i.End), max(fastest, i.PerSecond), max(slowest, i.P99)
	}
	x := func(t time.Duration) float64 { return tenths(width * min(1, t.Seconds()/end.Seconds())) }
	bands := func(events []history.Event) (placed []band) {
		for i, e := range events {
			placed = append(placed, band{e, i + 1, x(e.Start), tenths(max(2, x(e.End)-x(e.Start)))})
		}
		return placed
	}
	v := view{Report: r, Title: title, FaultBands: bands(r.Faults), Gaps: bands(r.Outages), Handovers: bands(r.Leaders)}
	for t, step := 0.0, roundStep(end.Seconds()/10); t <= end.Seconds(); t += step {
		v.Times = append(v.Times, tick{tenths(width * t / end.Seconds()), fmt.Sprintf("%.4g s", t)})
	}
	v.Plots = []plot{ratePlot(r.Timeline, fastest, x), latencyPlot(r.Timeline, slowest, x)}
	var html bytes.Buffer
	err := layout.Execute(&html, v)
	return html.Bytes(), err
}

func ratePlot(timeline []history.Interval, most float64, x func(time.Duration) float64) plot {
	step := roundStep(most / 4)
	top := step * math.Ceil(most/step)
	y := func(rate float64) float64 { return tenths(height * (1 - rate/top)) }
	p := plot{Title: "Sends acknowledged in a second", Top: 60}
	for rate := 0.0; rate <= top; rate += step {
		p.Ticks = append(p.Ticks, tick{y(rate), fmt.Sprintf("%.6g", rate)})
	}
	var path strings.Builder
	fmt.Fprintf(&path, "M0 %d", height)
	for _, i := range timeline {
		fmt.Fprintf(&path, "V%vH%v", y(i.PerSecond), x(i.End))
	}
	p.Lines = []line{{"rate", fmt.Sprint(path.String(), "V", height)}}
	return p
}

// latencyPlot has a logarithmic scale from 0.1 ms. Its lines break where nothing was acknowledged.
func latencyPlot(timeline []history.Interval, most float64, x func(time.Duration) float64) plot {
	top := math.Ceil(math.Log10(most))
	y := func(ms float64) float64 { return tenths(height * (top - math.Log10(max(ms, 0.1))) / (top + 1)) }
	p := plot{Title: "Their latency, in ms", Top: 230}
	for power := -1.0; power <= top; power++ {
		p.Ticks = append(p.Ticks, tick{y(math.Pow(10, power)), fmt.Sprintf("%.6g", math.Pow(10, power))})
	}
	trace := func(of func(history.Latency) float64) string {
		var path strings.Builder
		for n, i := range timeline {
			if i.PerSecond > 0 && (n == 0 || timeline[n-1].PerSecond == 0) {
				fmt.Fprintf(&path, "M%v %vH%v", x(i.Start), y(of(i.Latency)), x(i.End))
			} else if i.PerSecond > 0 {
				fmt.Fprintf(&path, "V%vH%v", y(of(i.Latency)), x(i.End))
			}
		}
		return path.String()
	}
	p.Lines = []line{
		{"p99", trace(func(l history.Latency) float64 { return l.P99 })},
		{"p50", trace(func(l history.Latency) float64 { return l.P50 })},
	}
	return p
}

// roundStep returns the next of 1, 2, 5, 10, 20 and so on, at any power of ten.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

func tenths(value float64) float64 { return math.Round(value*10) / 10 }
