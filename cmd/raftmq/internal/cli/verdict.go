package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/check/page"
)

// verdictOutput is where check and chaos put their report.
type verdictOutput struct {
	*printer
	page string
}

func (v *verdictOutput) addFlags(cmd *cobra.Command) {
	v.printer = jsonFlag(cmd, "report")
	cmd.Flags().StringVar(&v.page, "html", "", "also write the report, with a timeline, to this `FILE`")
}

// checkPage finds a bad path before the run, whose report would be lost to it.
func (v *verdictOutput) checkPage() error {
	if v.page == "" {
		return nil
	}
	file, err := os.OpenFile(v.page, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return usageError("--html: %w", err)
	}
	return file.Close()
}

// deliver prints the report, or whole as JSON, and fails if it has a violation.
func (v *verdictOutput) deliver(title string, report *history.Report, whole any) error {
	err := v.show(whole, describeReport(report)...)
	if v.page != "" {
		html, renderErr := page.Render(title, report)
		err = errors.Join(err, renderErr, os.WriteFile(v.page, html, 0o644))
	}
	if len(report.Violations) > 0 {
		return errors.Join(err, exitWith(exitViolation, "found a violation"))
	}
	return err
}

func describeReport(r *history.Report) []table {
	calls := table{{}, {"REQUEST", "OK", "REFUSED", "UNSENT", "UNKNOWN", "P50 MS", "P99 MS", "MAX MS"}}
	for _, c := range r.Calls {
		calls = append(calls, []any{c.Kind, c.OK, c.Refused, c.Unsent, c.Unknown, fmt.Sprintf("%.1f", c.P50), fmt.Sprintf("%.1f", c.P99), fmt.Sprintf("%.1f", c.Max)})
	}
	outages := table{{"No broker name went without an acknowledgement for half a second."}}
	if len(r.Outages) > 0 {
		outages[0] = []any{"OUTAGE OF", "AT", "FOR"}
	}
	for _, o := range r.Outages {
		outages = append(outages, []any{o.Text, fmt.Sprintf("%.1fs", o.Start.Seconds()), fmt.Sprintf("%.2fs", o.Length().Seconds())})
	}
	verdict := table{{r.Summary()}}
	for _, v := range r.Violations {
		verdict = append(verdict, []any{}, []any{fmt.Sprintf("VIOLATION: %s (found %d)", v.Rule, v.Count)})
		for _, line := range v.Evidence {
			verdict = append(verdict, []any{"  " + line})
		}
	}
	if len(r.Violations) == 0 {
		verdict = append(verdict, []any{"PASS: no guarantee was broken"})
	}
	return []table{calls, outages, verdict}
}
