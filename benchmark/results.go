package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// defaultDeliveryRate stands in for half of DLedger's peak in a run without it.
const defaultDeliveryRate = 5000

type cell struct{ workload, system string }

type results struct {
	runs   map[cell][]figures
	memory map[string][]float64
	rate   int
}

func newResults() *results {
	return &results{runs: map[cell][]figures{}, memory: map[string][]float64{}}
}

func (r *results) add(workload, system string, run figures) {
	r.runs[cell{workload, system}] = append(r.runs[cell{workload, system}], run)
}

// deliveryRate is half of DLedger's first peak, and then stays.
func (r *results) deliveryRate() int {
	if r.rate == 0 {
		r.rate = defaultDeliveryRate
		if peaks := r.runs[cell{workloads[0].name, dledger}]; len(peaks) > 0 {
			r.rate = int(peaks[0].rate / 2)
		}
	}
	return r.rate
}

// spread is some measurements in order.
type spread []float64

func (s spread) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

func (s spread) format(digits int) string {
	return fmt.Sprintf("%.*f (%.*f to %.*f)", digits, s.median(), digits, s[0], digits, s[len(s)-1])
}

func (r *results) spreads(c cell) (rates, p50, p99 spread) {
	for _, run := range r.runs[c] {
		rates, p50, p99 = append(rates, run.rate), append(p50, run.p50), append(p99, run.p99)
	}
	for _, s := range []spread{rates, p50, p99} {
		slices.Sort(s)
	}
	return rates, p50, p99
}

// print gives medians with their ranges. The ratio is the rate of the first raftmq row to the row's.
func (r *results) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, load := range workloads {
		if !slices.ContainsFunc(systems, func(s system) bool { return s.overGRPC == load.overGRPC }) {
			continue
		}
		fmt.Fprintf(table, "%s\tFSYNC\tMESSAGES/S\tRAFTMQ TO IT\tP50 MS\tP99 MS\n", load.name)
		ours, _, _ := r.spreads(cell{load.name, map[bool]string{false: "raftmq, 1 group", true: "gRPC: raftmq, 1 node"}[load.overGRPC]})
		for _, s := range systems {
			rates, p50, p99 := r.spreads(cell{load.name, s.name})
			if len(rates) == 0 {
				continue
			}
			ratio := "-"
			if len(ours) > 0 {
				ratio = fmt.Sprintf("%.2f", ours.median()/rates.median())
			}
			fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\t%s\n", s.name, s.fsync, rates.format(0), ratio, p50.format(2), p99.format(1))
		}
	}
	fmt.Fprintln(table, "anonymous memory of a node at full load\t\tMIB")
	for _, s := range systems {
		if sizes := spread(slices.Sorted(slices.Values(r.memory[s.name]))); len(sizes) > 0 {
			fmt.Fprintf(table, "  %s\t\t%s\n", s.name, sizes.format(0))
		}
	}
	return table.Flush()
}

func (r *results) plot(file string) error {
	if file == "" {
		return nil
	}
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = "1 KiB sends at 1, 8, 64 and 512 in flight", "messages a second", "median latency, ms"
	p.Y.Scale = plot.LogScale{}
	p.Y.Tick.Marker = ticks(0.5, 1, 2, 5, 10, 20, 50, 100)
	p.Add(plotter.NewGrid())
	var curves []any
	for _, s := range systems {
		var points plotter.XYs
		for _, load := range workloads {
			if rates, p50, _ := r.spreads(cell{load.name, s.name}); load.plainSends() && len(rates) > 0 {
				points = append(points, plotter.XY{X: rates.median(), Y: p50.median()})
			}
		}
		if len(points) > 0 {
			curves = append(curves, fmt.Sprintf("%s (fsync: %s)", s.name, s.fsync), points)
		}
	}
	if err := plotutil.AddLinePoints(p, curves...); err != nil || len(curves) == 0 {
		return err
	}
	return p.Save(22*vg.Centimeter, 13*vg.Centimeter, file)
}

func ticks(values ...float64) (all plot.ConstantTicks) {
	for _, value := range values {
		all = append(all, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'g', -1, 64)})
	}
	return all
}
