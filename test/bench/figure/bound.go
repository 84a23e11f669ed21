package figure

// Relation says on which side of its limit a value belongs.
type Relation string

const (
	atMost  Relation = "≤"
	atLeast Relation = "≥"
	below   Relation = "<"
)

// Bound is a target. The zero value admits everything.
type Bound struct {
	Relation Relation `json:"relation"`
	Limit    float64  `json:"limit"`
}

// AtMost admits limit and less.
func AtMost(limit float64) Bound { return Bound{atMost, limit} }

// AtLeast admits limit and more.
func AtLeast(limit float64) Bound { return Bound{atLeast, limit} }

// Below admits less than limit.
func Below(limit float64) Bound { return Bound{below, limit} }

// Set reports whether b is a target at all.
func (b Bound) Set() bool { return b.Relation != "" }

func (b Bound) admits(value float64) bool {
	switch b.Relation {
	case atMost:
		return value <= b.Limit
	case atLeast:
		return value >= b.Limit
	case below:
		return value < b.Limit
	}
	return true
}
