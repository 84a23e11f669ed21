package figure

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestFormat(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 1.1234: "1.12", 0.04567: "0.0457", 99.96: "100", 999.6: "1,000", 1234567: "1,234,567", -123456: "-123,456",
	} {
		assert.Equal(t, want, Format(value))
	}
}

func TestTargets(t *testing.T) {
	for name, c := range map[string]struct {
		figure Figure
		missed bool
		target string
	}{
		"none":               {Number("", 5), false, ""},
		"at the limit":       {Number("", 0).Require(AtMost(0)), false, "≤ 0"},
		"hidden by rounding": {Number("", 1.3004).Require(AtMost(1.3)), true, "≤ 1.3"},
		"level is not ahead": {Quotient("", time.Second, time.Second).Aim(Below(1)), true, "< 1×"},
		"too little":         {Memory("", 1<<20).Aim(AtLeast(2)), true, "≥ 2 MiB"},
		"not a number":       {Number("", math.NaN()).Require(AtMost(1)), true, "≤ 1"},
	} {
		assert.Equal(t, c.missed, c.figure.Missed(), name)
		assert.Equal(t, c.target, c.figure.FormatTarget(), name)
	}
}
