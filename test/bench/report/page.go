package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Results are the latest outcome of each scenario that has run in a checkout.
type Results struct {
	// Machine describes the hardware and the software.
	Machine  string    `json:"machine"`
	Outcomes []Outcome `json:"outcomes"`
}

// Add puts an outcome in the place of the scenario's earlier one.
func (r *Results) Add(outcome Outcome) {
	r.Outcomes = append(slices.DeleteFunc(r.Outcomes, func(o Outcome) bool { return o.Scenario == outcome.Scenario }), outcome)
}

// block is a part of a Markdown page that is written from results. It names its scenarios, or "machine".
var block = regexp.MustCompile(`(?s)(<!-- bench: ([\w ]+) -->\n).*?(<!-- end -->)`)

// Fill rewrites the blocks of a page. It leaves a block alone if one of its scenarios has not
// finished, and names those scenarios.
func (r Results) Fill(page string) (filled string, missing []string) {
	filled = block.ReplaceAllStringFunc(page, func(old string) string {
		parts := block.FindStringSubmatch(old)
		opening, names, closing := parts[1], strings.Fields(parts[2]), parts[3]
		if slices.Equal(names, []string{"machine"}) {
			return opening + r.Machine + "\n" + closing
		}
		var columns []Outcome
		for _, name := range names {
			if i := slices.IndexFunc(r.Outcomes, func(o Outcome) bool { return o.Scenario == name && o.Failure == "" }); i >= 0 {
				columns = append(columns, r.Outcomes[i])
			} else {
				missing = append(missing, name)
			}
		}
		if len(columns) < len(names) {
			return old
		}
		return opening + markdown(columns) + "\n" + closing
	})
	return filled, missing
}

// markdown renders a table with a row for each figure and a column for each scenario.
func markdown(columns []Outcome) string {
	var rows []string
	var table strings.Builder
	table.WriteString("| Figure (target) |")
	for _, o := range columns {
		fmt.Fprintf(&table, " %s |", o.Scenario)
		for _, f := range o.Figures {
			if !slices.Contains(rows, f.Name) {
				rows = append(rows, f.Name)
			}
		}
	}
	table.WriteString("\n|---|" + strings.Repeat("---|", len(columns)) + "\n")
	for _, name := range rows {
		fmt.Fprintf(&table, "| %s |", name)
		for _, o := range columns {
			switch f, ok := o.figure(name); {
			case !ok:
				table.WriteString(" |")
			case !f.Target().Set():
				fmt.Fprintf(&table, " %s |", f.FormatValue())
			case f.Missed():
				fmt.Fprintf(&table, " %s (%s, **missed**) |", f.FormatValue(), f.FormatTarget())
			default:
				fmt.Fprintf(&table, " %s (%s) |", f.FormatValue(), f.FormatTarget())
			}
		}
		table.WriteString("\n")
	}
	return table.String()
}
