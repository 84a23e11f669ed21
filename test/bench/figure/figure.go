// Package figure describes what a benchmark measured, and what it should have.
package figure

import (
	"math"
	"strconv"
	"time"
)

// Unit is printed after a value.
type Unit string

// The units of figures.
const (
	Count        Unit = ""
	Ratio        Unit = "×"
	Seconds      Unit = " s"
	Milliseconds Unit = " ms"
	MiB          Unit = " MiB"
)

// Figure is one measurement.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  Unit    `json:"unit,omitempty"`
	// Must is a target that fails the run. It suits counts, which hold on any machine.
	Must Bound `json:"must,omitzero"`
	// Goal is a target that is only reported. It suits time, CPU, memory and Kubernetes writes.
	Goal Bound `json:"goal,omitzero"`
}

// Number is a plain count or rate.
func Number[N int | int64 | float64](name string, value N) Figure {
	return Figure{Name: name, Value: float64(value)}
}

// Duration is given in seconds.
func Duration(name string, d time.Duration) Figure {
	return Figure{Name: name, Value: d.Seconds(), Unit: Seconds}
}

// Latency is given in milliseconds.
func Latency(name string, d time.Duration) Figure {
	return Figure{Name: name, Value: float64(d) / float64(time.Millisecond), Unit: Milliseconds}
}

// Memory is given in MiB.
func Memory(name string, bytes int64) Figure {
	return Figure{Name: name, Value: float64(bytes) / (1 << 20), Unit: MiB}
}

// Quotient says how many times b goes into a.
func Quotient[N ~int | ~int64 | ~float64](name string, a, b N) Figure {
	return Figure{Name: name, Value: float64(a) / float64(b), Unit: Ratio}
}

// Require returns f with a target that fails the run.
func (f Figure) Require(b Bound) Figure {
	f.Must = b
	return f
}

// Aim returns f with a target that is only reported.
func (f Figure) Aim(b Bound) Figure {
	f.Goal = b
	return f
}

// Target is the bound that f has, or the zero Bound.
func (f Figure) Target() Bound {
	if f.Must.Set() {
		return f.Must
	}
	return f.Goal
}

// Missed reports whether f has a target and lies outside it.
func (f Figure) Missed() bool { return !f.Target().admits(f.Value) }

// FormatValue gives the value with its unit.
func (f Figure) FormatValue() string { return Format(f.Value) + string(f.Unit) }

// FormatTarget gives the target with its unit, or nothing.
func (f Figure) FormatTarget() string {
	if target := f.Target(); target.Set() {
		return string(target.Relation) + " " + Format(target.Limit) + string(f.Unit)
	}
	return ""
}

// Format rounds to three significant digits, or to a whole number if that has more, and groups thousands.
func Format(value float64) string {
	if math.Abs(value) < 999.5 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // It has just been formatted.
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	text := strconv.FormatFloat(value, 'f', 0, 64)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
