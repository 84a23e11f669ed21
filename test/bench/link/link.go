// Package link is how a scenario's process talks to the runner: it prints messages among its
// other output, and reads a line from standard input when it has been given a turn.
package link

import (
	"encoding/json"
	"strings"

	"github.com/werft-capi/werft/test/bench/figure"
)

// Environment variables of a scenario's process.
const (
	// EnvRunner is set when a runner is listening.
	EnvRunner = "WERFT_BENCH_RUNNER"
	// EnvSize replaces the size of every scenario, for a quick try.
	EnvSize = "WERFT_BENCH_SIZE"
	// EnvProfile has the managers profiled, which costs them CPU and memory.
	EnvProfile = "WERFT_BENCH_PROFILE"
)

// Turn is how much of the machine a scenario needs.
type Turn string

const (
	// Alone is for work that is timed. No other scenario works meanwhile.
	Alone Turn = "alone"
	// Shared is for work of which only requests are counted.
	Shared Turn = "shared"
	// Resting is for waiting, on a settled fleet or on the budget. It holds nobody up.
	Resting Turn = "resting"
)

// Message reports a figure or asks for a turn.
type Message struct {
	Figure *figure.Figure `json:"figure,omitempty"`
	Turn   Turn           `json:"turn,omitempty"`
}

const prefix = "=== BENCH "

// Line encodes m. It fails for a figure that is not a finite number.
func (m Message) Line() (string, error) {
	encoded, err := json.Marshal(m)
	return prefix + string(encoded) + "\n", err
}

// Parse decodes a line of output, if it is a message.
func Parse(line string) (m Message, ok bool) {
	_, encoded, found := strings.Cut(line, prefix)
	ok = found && json.Unmarshal([]byte(encoded), &m) == nil
	return m, ok
}
