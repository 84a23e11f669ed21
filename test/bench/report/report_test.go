package report

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/werft-capi/werft/test/bench/figure"
)

func fleet(name string, size, requests int, took time.Duration) Outcome {
	return Outcome{Scenario: name, Figures: []figure.Figure{
		figure.Number("Machines in the fleet", size),
		figure.Number("Cloud requests to create them", requests).Require(figure.AtMost(1.5 * float64(size))),
		figure.Duration("Time until all have a Node", took).Aim(figure.AtMost(120)),
	}}
}

func TestOnlyFailuresAndRequestTargetsFailARun(t *testing.T) {
	slow := []Outcome{fleet("Large", 1000, 1100, time.Hour), fleet("Small", 100, 120, time.Minute)}
	line, passed := Summarize(slow)
	assert.True(t, passed)
	assert.Equal(t, "PASS: 2 of 2 scenarios finished, 2 of 2 request targets met, 1 of 2 other targets met", line)

	_, passed = Summarize([]Outcome{fleet("Wasteful", 100, 151, time.Minute)})
	assert.False(t, passed)
	_, passed = Summarize([]Outcome{{Scenario: "Broken", Failure: "exit status 1"}})
	assert.False(t, passed)
}

func TestFill(t *testing.T) {
	results := Results{Machine: "Two cores."}
	results.Add(fleet("Small", 100, 999, time.Hour))
	results.Add(fleet("Small", 100, 151, time.Minute))
	results.Add(Outcome{Scenario: "Other", Figures: []figure.Figure{figure.Number("Cloud requests to create them", 3)}})
	results.Add(Outcome{Scenario: "Broken", Failure: "exit status 1"})
	const kept = "<!-- bench: Small Broken -->\nearlier figures\n<!-- end -->\n"

	page, missing := results.Fill("<!-- bench: machine -->\n<!-- end -->\nText.\n<!-- bench: Small Other -->\nold\n<!-- end -->\n" + kept)

	assert.Equal(t, `<!-- bench: machine -->
Two cores.
<!-- end -->
Text.
<!-- bench: Small Other -->
| Figure (target) | Small | Other |
|---|---|---|
| Machines in the fleet | 100 | |
| Cloud requests to create them | 151 (≤ 150, **missed**) | 3 |
| Time until all have a Node | 60 s (≤ 120 s) | |

<!-- end -->
`+kept, page)
	assert.Equal(t, []string{"Broken"}, missing)
	again, _ := results.Fill(page)
	assert.Equal(t, page, again)
}
