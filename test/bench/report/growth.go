package report

import (
	"cmp"
	"slices"

	"github.com/werft-capi/werft/test/bench/figure"
)

// The figures from which growth and the plot are derived. A scenario that reports FleetSize takes part.
const (
	FleetSize      = "Machines in the fleet"
	CreateRequests = "Cloud requests to create them"
	CreateTime     = "Time until all have a Node"
	CreateCPU      = "CPU to create them: werft-hetzner"
	PeakMemory     = "Peak memory of werft-hetzner while creating"
)

const growthScenario = "Growth"

// point is one figure of a fleet of some size.
type point struct{ size, value float64 }

func slope(from, to point) float64 { return (to.value - from.value) / (to.size - from.size) }

// series gives a figure for each fleet that has it, smallest fleet first.
func series(outcomes []Outcome, name string) []point {
	var points []point
	for _, o := range outcomes {
		size, isFleet := o.figure(FleetSize)
		if f, ok := o.figure(name); ok && isFleet {
			points = append(points, point{size.Value, f.Value})
		}
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Compare(a.size, b.size) })
	return points
}

// slack is how much dearer a machine may be in a larger fleet and still count as linear. Runs differ by about that.
const slack = 1.15

// WithGrowth adds an outcome that compares the largest fleet with the smallest, if their sizes differ. Fixed
// costs flatter that ratio. So with a fleet between them, it also compares what each further machine costs.
func WithGrowth(outcomes []Outcome) []Outcome {
	growth := Outcome{Scenario: growthScenario}
	for _, name := range []string{CreateRequests, CreateTime, CreateCPU, PeakMemory} {
		points := series(outcomes, name)
		if len(points) == 0 {
			continue
		}
		small, middle, large := points[0], points[len(points)/2], points[len(points)-1]
		if small.size < large.size {
			title := name + ", " + figure.Format(large.size) + " machines against " + figure.Format(small.size)
			growth.Figures = append(growth.Figures, figure.Quotient(title, large.value, small.value).Aim(figure.AtMost(large.size/small.size)))
		}
		if small.size < middle.size && middle.size < large.size && small.value < middle.value {
			title := name + ", each further machine above " + figure.Format(middle.size) + " against below"
			growth.Figures = append(growth.Figures, figure.Quotient(title, slope(middle, large), slope(small, middle)).Aim(figure.AtMost(slack)))
		}
	}
	if len(growth.Figures) == 0 {
		return outcomes
	}
	return append(slices.Clip(outcomes), growth)
}
