package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/werft-capi/werft/test/bench/figure"
)

const (
	// PlotName is the plot's file, beside the page.
	PlotName  = "performance.svg"
	plotTitle = "Cloud requests and time to provision, against fleet size"
)

// The measures of one panel, in pixels.
const (
	panelWidth, panelHeight = 400.0, 300.0
	left, right             = 56.0, 32.0
	top, bottom             = 44.0, 48.0
)

// Plot draws requests and time against fleet size as SVG. It needs fleets of two sizes.
func Plot(outcomes []Outcome) (svg string, ok bool) {
	requests, times := series(outcomes, CreateRequests), series(outcomes, CreateTime)
	if len(requests) < 2 || len(times) < 2 {
		return "", false
	}
	var out strings.Builder
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]g" height="%[2]g" viewBox="0 0 %[1]g %[2]g" font-family="sans-serif" font-size="12" fill="#333">
<title>%[3]s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
`, 2*panelWidth, panelHeight, plotTitle)

	first := newPanel(&out, 0, CreateRequests, requests)
	floor := min(first.maxSize, first.maxValue)
	first.line(`stroke="#888" stroke-dasharray="4 4"`, point{}, point{floor, floor})
	first.text(point{floor * 0.6, floor * 0.6}, 6, 14, "start", "floor: one for each")
	first.draw(requests)
	newPanel(&out, panelWidth, CreateTime+", in seconds", times).draw(times)

	out.WriteString("</svg>\n")
	return out.String(), true
}

type panel struct {
	out               *strings.Builder
	offset            float64
	maxSize, maxValue float64
}

// newPanel draws the title and the axes.
func newPanel(out *strings.Builder, offset float64, title string, points []point) panel {
	var highest float64
	for _, p := range points {
		highest = max(highest, p.value)
	}
	across, up := ticks(points[len(points)-1].size), ticks(highest)
	p := panel{out: out, offset: offset, maxSize: across[len(across)-1], maxValue: up[len(up)-1]}
	p.text(point{p.maxSize / 2, p.maxValue}, 0, -24, "middle", title)
	p.text(point{p.maxSize / 2, 0}, 0, 36, "middle", "Machines")
	for _, value := range up {
		p.line(`stroke="#ddd"`, point{0, value}, point{p.maxSize, value})
		p.text(point{0, value}, -8, 4, "end", figure.Format(value))
	}
	for _, size := range across {
		p.text(point{size, 0}, 0, 18, "middle", figure.Format(size))
	}
	return p
}

// ticks are up to six round numbers from 0 to at least highest.
func ticks(highest float64) []float64 {
	highest = max(highest, 1)
	power := math.Pow(10, math.Floor(math.Log10(highest/5)))
	step := 10 * power
	for _, factor := range []float64{5, 2.5, 2, 1} {
		if 5*factor*power >= highest {
			step = factor * power
		}
	}
	marks := []float64{0}
	for marks[len(marks)-1] < highest {
		marks = append(marks, float64(len(marks))*step)
	}
	return marks
}

func (p panel) place(at point) (x, y float64) {
	return p.offset + left + at.size/p.maxSize*(panelWidth-left-right), panelHeight - bottom - at.value/p.maxValue*(panelHeight-top-bottom)
}

func (p panel) line(style string, points ...point) {
	var path []string
	for _, at := range points {
		x, y := p.place(at)
		path = append(path, fmt.Sprintf("%.0f,%.0f", x, y))
	}
	fmt.Fprintf(p.out, `<polyline points="%s" fill="none" %s/>`+"\n", strings.Join(path, " "), style)
}

func (p panel) text(at point, dx, dy float64, anchor, text string) {
	x, y := p.place(at)
	fmt.Fprintf(p.out, `<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`+"\n", x+dx, y+dy, anchor, text)
}

func (p panel) draw(points []point) {
	p.line(`stroke="#0b62a4" stroke-width="2"`, points...)
	for _, at := range points {
		x, y := p.place(at)
		fmt.Fprintf(p.out, `<circle cx="%.0f" cy="%.0f" r="4" fill="#0b62a4"/>`+"\n", x, y)
		p.text(at, -2, -9, "end", figure.Format(at.value))
	}
}
