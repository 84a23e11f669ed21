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

// WithGrowth adds an outcome that compares the largest fleet with the smallest, if their sizes differ.
func WithGrowth(outcomes []Outcome) []Outcome {
	growth := Outcome{Scenario: growthScenario}
	for _, name := range []string{CreateRequests, CreateTime, CreateCPU, PeakMemory} {
		points := series(outcomes, name)
		if len(points) == 0 {
			continue
		}
		if small, large := points[0], points[len(points)-1]; small.size < large.size {
			title := name + ", " + figure.Format(large.size) + " machines against " + figure.Format(small.size)
			growth.Figures = append(growth.Figures, figure.Quotient(title, large.value, small.value).Aim(figure.AtMost(large.size/small.size)))
		}
	}
	if len(growth.Figures) == 0 {
		return outcomes
	}
	return append(slices.Clip(outcomes), growth)
}
