package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// keptUp is the share of a fixed rate that a system must reach.
const keptUp = 0.97

type cell struct{ workload, system string }

type results struct {
	runs   map[cell][]figures
	memory map[string][]float64
}

func newResults() *results {
	return &results{runs: map[cell][]figures{}, memory: map[string][]float64{}}
}

func (r *results) add(workload, system string, run figures) {
	r.runs[cell{workload, system}] = append(r.runs[cell{workload, system}], run)
}

// spread is some measurements in order.
type spread []float64

func (s spread) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

func (s spread) format(digits int) string {
	if s.median() == 0 {
		return "-"
	}
	return fmt.Sprintf("%.*f (%.*f to %.*f)", digits, s.median(), digits, s[0], digits, s[len(s)-1])
}

// spread returns one figure of a cell's runs.
func (r *results) spread(c cell, figure func(figures) float64) (s spread) {
	for _, run := range r.runs[c] {
		s = append(s, figure(run))
	}
	slices.Sort(s)
	return s
}

func rate(f figures) float64 { return f.rate }
func p50(f figures) float64  { return f.p50 }
func p99(f figures) float64  { return f.p99 }

// ratio returns the median rate of one system, divided by that of another.
func (r *results) ratio(workload, ours, theirs string) string {
	if above := r.spread(cell{workload, ours}, rate); len(above) > 0 {
		return fmt.Sprintf("%.2f", above.median()/r.spread(cell{workload, theirs}, rate).median())
	}
	return "-"
}

// print gives medians with their ranges.
func (r *results) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, load := range workloads {
		ran := slices.DeleteFunc(slices.Clone(systems), func(s system) bool { return r.runs[cell{load.name, s.name}] == nil })
		if len(ran) == 0 {
			continue
		}
		small, large, unit := oneGroup, threeGroups, "GROUP"
		if load.overGRPC {
			small, large, unit = oneNode, threeNodes, "NODE"
		}
		fmt.Fprintf(table, "%s\tFSYNC\tMESSAGES/S\t1 %s TO IT\t3 TO IT\tP50 MS\tP99 MS\tCPU US: BUSIEST\tSERVERS\tGENERATOR\n", load.name, unit)
		for _, s := range ran {
			of := func(figure func(figures) float64) spread { return r.spread(cell{load.name, s.name}, figure) }
			cpu := func(figure func(figures) float64) string { return strings.Fields(of(figure).format(1))[0] }
			name := s.name
			if of(rate).median() < keptUp*float64(load.rate) {
				name += " (fell behind)" // so its latency is that of a growing queue
			}
			fmt.Fprintln(table, strings.Join([]string{
				"  " + name, s.fsync, of(rate).format(0), r.ratio(load.name, small, s.name), r.ratio(load.name, large, s.name),
				of(p50).format(2), of(p99).format(1), cpu(func(f figures) float64 { return f.busiestCPU }),
				cpu(func(f figures) float64 { return f.serversCPU }), cpu(func(f figures) float64 { return f.generatorCPU }),
			}, "\t"))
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
			if c := (cell{load.name, s.name}); load.plainSends() && !load.fresh && r.runs[c] != nil {
				points = append(points, plotter.XY{X: r.spread(c, rate).median(), Y: r.spread(c, p50).median()})
			}
		}
		if len(points) > 2 {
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
