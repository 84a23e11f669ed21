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
	// OnlyByName leaves it out unless the pattern has its whole name.
	OnlyByName bool
}

// scenarios start in this order. One that rests still has its managers running, so those whose times
// are compared come before any such.
var scenarios = []scenario{
	// Alone.
	{Name: "Bootstrap", Package: "test/bench/joins", Turn: link.Alone, Patience: 20 * time.Minute},
	{Name: "Services", Package: "test/bench/services", Turn: link.Alone, Patience: 15 * time.Minute},
	{Name: "Policy", Package: "test/bench/policy", Turn: link.Alone, Patience: 15 * time.Minute},
	{Name: "DefaultTemplate", Package: "test/bench/fleet", Turn: link.Alone, Patience: 15 * time.Minute},
	{Name: "Fleet100", Package: "test/bench/fleet", Turn: link.Alone, Patience: 10 * time.Minute},
	{Name: "Fleet500", Package: "test/bench/fleet", Turn: link.Alone, Patience: 25 * time.Minute},
	{Name: "Fleet3000", Package: "test/bench/fleet", Turn: link.Alone, Patience: 90 * time.Minute, OnlyByName: true},

	// Shared, then resting for long. Fleet1000 works meanwhile.
	{Name: "Outage", Package: "test/bench/fleet", Turn: link.Shared, Patience: 25 * time.Minute},
	{Name: "ManyClusters", Package: "test/bench/fleet", Turn: link.Shared, Patience: 30 * time.Minute},

	// Alone, then resting.
	{Name: "Fleet1000", Package: "test/bench/fleet", Turn: link.Alone, Patience: 30 * time.Minute},
	{Name: "Starved", Package: "test/bench/fleet", Turn: link.Alone, Patience: 15 * time.Minute},
	{Name: "Volumes", Package: "test/bench/fleet", Turn: link.Alone, Patience: 15 * time.Minute},

	// Shared.
	{Name: "LoadBalancers", Package: "test/bench/fleet", Turn: link.Shared, Patience: 10 * time.Minute},
	{Name: "Join", Package: "test/bench/members", Turn: link.Shared, Patience: 20 * time.Minute},
	{Name: "BareMetal", Package: "infrastructure/test/baremetal", Turn: link.Shared, Patience: 20 * time.Minute},
}
