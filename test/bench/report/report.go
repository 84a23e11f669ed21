// Package report turns the outcomes of scenarios into tables and a verdict.
package report

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/werft-capi/werft/test/bench/figure"
)

// Outcome is what one scenario reported.
type Outcome struct {
	Scenario string          `json:"scenario"`
	Figures  []figure.Figure `json:"figures"`
	// Failure says why the scenario did not finish.
	Failure string `json:"failure,omitempty"`
}

func (o Outcome) figure(name string) (figure.Figure, bool) {
	i := slices.IndexFunc(o.Figures, func(f figure.Figure) bool { return f.Name == name })
	if i < 0 {
		return figure.Figure{}, false
	}
	return o.Figures[i], true
}

// Print writes a table for a terminal.
func Print(w io.Writer, outcomes ...Outcome) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, o := range outcomes {
		for _, f := range o.Figures {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", o.Scenario, f.Name, f.FormatValue(), f.FormatTarget(), verdict(f))
		}
		if o.Failure != "" {
			fmt.Fprintf(table, "%s\tFAILED: %s\n", o.Scenario, o.Failure)
		}
	}
	return table.Flush()
}

func verdict(f figure.Figure) string {
	switch {
	case !f.Target().Set():
		return ""
	case !f.Missed():
		return "met"
	case f.Must.Set():
		return "MISSED"
	}
	return "missed"
}

// Summarize gives a run's last line. The run has passed if every scenario finished and met what it must.
func Summarize(outcomes []Outcome) (line string, passed bool) {
	type tally struct{ met, all int }
	var scenarios, musts, goals tally
	count := func(t *tally, met bool) {
		t.all++
		if met {
			t.met++
		}
	}
	for _, o := range outcomes {
		count(&scenarios, o.Failure == "")
		for _, f := range o.Figures {
			if f.Must.Set() {
				count(&musts, !f.Missed())
			} else if f.Goal.Set() {
				count(&goals, !f.Missed())
			}
		}
	}
	passed = scenarios.met == scenarios.all && musts.met == musts.all
	word := "PASS"
	if !passed {
		word = "FAIL"
	}
	return fmt.Sprintf("%s: %d of %d scenarios finished, %d of %d request targets met, %d of %d other targets met",
		word, scenarios.met, scenarios.all, musts.met, musts.all, goals.met, goals.all), passed
}
