package report

import (
	"encoding/xml"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/bench/figure"
)

func fleet(name string, size, requests int, took time.Duration) Outcome {
	return Outcome{Scenario: name, Figures: []figure.Figure{
		figure.Number(FleetSize, size),
		figure.Number(CreateRequests, requests).Require(figure.AtMost(1.5 * float64(size))),
		figure.Duration(CreateTime, took),
	}}
}

func TestOnlyFailuresAndRequestTargetsFailARun(t *testing.T) {
	slow := WithGrowth([]Outcome{fleet("Large", 1000, 1100, time.Hour), fleet("Small", 100, 120, time.Minute)})
	line, passed := Summarize(slow)
	assert.True(t, passed)
	assert.Equal(t, "PASS: 2 of 2 scenarios finished, 2 of 2 request targets met, 1 of 2 goals for time and memory met", line)

	_, passed = Summarize([]Outcome{fleet("Wasteful", 100, 151, time.Minute)})
	assert.False(t, passed)
	_, passed = Summarize([]Outcome{{Scenario: "Broken", Failure: "exit status 1"}})
	assert.False(t, passed)
}

func TestFixedCostsDoNotHideQuadraticGrowth(t *testing.T) {
	quadratic := func(size int) Outcome {
		return fleet("Fleet", size, size, time.Minute+time.Duration(size*size)*100*time.Microsecond)
	}
	outcomes := WithGrowth([]Outcome{quadratic(100), quadratic(500), quadratic(1000)})
	var missed []string
	for _, f := range outcomes[3].Figures {
		if f.Missed() {
			missed = append(missed, f.Name)
		}
	}
	assert.Equal(t, []string{CreateTime + ", each further machine above 500 against below"}, missed)
}

func TestFill(t *testing.T) {
	results := Results{Machine: "Two cores."}
	results.Add(fleet("Small", 100, 999, time.Hour))
	results.Add(fleet("Small", 100, 151, time.Minute))
	results.Add(Outcome{Scenario: "Other", Figures: []figure.Figure{figure.Number(CreateRequests, 3)}})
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
| Time until all have a Node | 60 s | |

<!-- end -->
`+kept, page)
	assert.Equal(t, []string{"Broken"}, missing)
	again, _ := results.Fill(page)
	assert.Equal(t, page, again)
}

func TestPlot(t *testing.T) {
	_, ok := Plot([]Outcome{fleet("Only", 100, 120, time.Minute)})
	assert.False(t, ok)

	svg, ok := Plot([]Outcome{fleet("Large", 1000, 1100, 3*time.Minute), fleet("Small", 100, 120, 33*time.Second)})
	require.True(t, ok)
	var picture struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(svg), &picture))
	assert.Subset(t, picture.Texts, []string{"120", "1,100", "33", "180"})

	assert.Equal(t, []float64{0, 250, 500, 750, 1000, 1250}, ticks(1100))
	assert.Equal(t, []float64{0, 200, 400, 600, 800, 1000}, ticks(1000))
}
