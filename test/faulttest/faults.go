// Package faulttest decides from a seed which faults strike in a test, and counts them.
package faulttest

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

// Counts adds up what happened in all runs of a test. The zero value is ready for use.
type Counts struct {
	mu     sync.Mutex
	counts map[string]int
}

// Add counts one more of something, which is named in the plural.
func (c *Counts) Add(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[what]++
}

func (c *Counts) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var parts []string
	for _, what := range slices.Sorted(maps.Keys(c.counts)) {
		parts = append(parts, fmt.Sprint(c.counts[what], " ", what))
	}
	return strings.Join(parts, ", ")
}

// Faults draws the faults of one run.
type Faults struct {
	*Counts
	seed uint64

	mu      sync.Mutex
	sources map[string]*rand.Rand
}

// New returns the faults of a seed.
func New(seed uint64, counts *Counts) *Faults {
	return &Faults{Counts: counts, seed: seed, sources: map[string]*rand.Rand{}}
}

// Strikes reports whether a fault strikes at a place, such as a route, this time. Each pair of fault and
// place has a sequence of its own, so the order in which goroutines get there does not change it.
func (f *Faults) Strikes(fault, place string, probability float64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := fault + " at " + place
	if f.sources[key] == nil {
		hash := fnv.New64()
		hash.Write([]byte(key))
		f.sources[key] = rand.New(rand.NewPCG(f.seed, hash.Sum64()))
	}
	strikes := f.sources[key].Float64() < probability
	if strikes {
		f.Add(fault)
	}
	return strikes
}
