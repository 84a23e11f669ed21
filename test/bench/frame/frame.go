// Package frame gives a benchmark scenario its processes and its instruments. It needs Linux's /proc.
//
// A scenario is a Go test behind the build tag bench, in any package, and a line in
// test/bench/cmd/bench/scenarios.go. It also runs under plain go test, which then logs its figures.
package frame

import (
	"bufio"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/link"
)

// Templates that ship, as seen from a scenario's folder.
const (
	DefaultTemplate = "../../../templates/cluster-template.yaml"
	LargeTemplate   = "../../../templates/cluster-template-large.yaml"
)

var grants = bufio.NewReader(os.Stdin)

// Report hands figures to the runner at once, so that they outlive a later failure.
func Report(tb testing.TB, figures ...figure.Figure) {
	tb.Helper()
	for _, f := range figures {
		tb.Logf("%s: %s %s", f.Name, f.FormatValue(), f.FormatTarget())
		if !tell(tb, link.Message{Figure: &f}) && f.Must.Set() && f.Missed() {
			tb.Errorf("%s: missed its target", f.Name)
		}
	}
}

// Take gives up the scenario's turn and waits for another.
func Take(tb testing.TB, turn link.Turn) {
	tb.Helper()
	if tell(tb, link.Message{Turn: turn}) {
		_, err := grants.ReadString('\n')
		require.NoError(tb, err, "waiting for a turn")
	}
}

// tell reports whether there is a runner to hear m.
func tell(tb testing.TB, m link.Message) bool {
	tb.Helper()
	line, err := m.Line()
	require.NoError(tb, err)
	if os.Getenv(link.EnvRunner) == "" {
		return false
	}
	_, err = os.Stdout.WriteString(line)
	require.NoError(tb, err)
	return true
}

// Size is full, unless WERFT_BENCH_SIZE asks for another size.
func Size(tb testing.TB, full int) int {
	tb.Helper()
	text := os.Getenv(link.EnvSize)
	if text == "" {
		return full
	}
	size, err := strconv.Atoi(text)
	require.True(tb, err == nil && size > 0, "%s is %q: give a whole number above 0", link.EnvSize, text)
	return size
}

// Await returns once count has reached want, and fails the test if that takes longer than limit.
// It asks ten times a second, so count should look into memory.
func Await(tb testing.TB, limit time.Duration, what string, want int, count func() int) {
	tb.Helper()
	start := time.Now()
	for logged := start; ; time.Sleep(100 * time.Millisecond) {
		got := count()
		switch {
		case got >= want:
			return
		case time.Since(start) > limit:
			tb.Fatalf("%s: only %d of %d after %s", what, got, want, limit)
		case time.Since(logged) >= 10*time.Second:
			logged = time.Now()
			tb.Logf("%s: %d of %d after %.0f s", what, got, want, time.Since(start).Seconds())
		}
	}
}
