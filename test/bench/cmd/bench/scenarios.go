package main

import (
	"time"

	"github.com/werft-capi/werft/test/bench/link"
)

// scenario is the Go test Test<Name> in Package, behind the build tag bench.
type scenario struct {
	Name    string
	Package string
	// Turn is the scenario's first.
	Turn link.Turn
	// Patience bounds each of its turns.
	Patience time.Duration
}

// scenarios start in this order. Those that later rest for minutes come first, and those that
// share a turn stand together.
var scenarios = []scenario{
	// Alone, then resting.

	// Shared.

	// Alone.
	{Name: "Services", Package: "./test/bench/services", Turn: link.Alone, Patience: 15 * time.Minute},
}
