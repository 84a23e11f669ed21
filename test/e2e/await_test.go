//go:build e2e

package e2e

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Deadlines for a loaded machine with two cores. A healthy run takes a fraction of them.
const (
	// soon is for what a controller or a kubelet does without booting anything.
	soon = 3 * time.Minute
	// patience is for what boots or removes machines, several of them one after the other.
	patience = 12 * time.Minute
)

// errHopeless marks a reason that no waiting will remove.
var errHopeless = errors.New("giving up")

// await polls until check returns nil. Its error says what is still missing, and each new line of it is logged, so
// that a run's output tells where the time went.
func await(t *testing.T, what string, timeout time.Duration, check func(context.Context) error) {
	t.Helper()
	// Not t.Context, which has ended by the time a cleanup waits for something.
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	start, last := time.Now(), ""
	for {
		err := attempt(ctx, check)
		elapsed := time.Since(start).Round(time.Second)
		switch {
		case err == nil:
			t.Logf("%s: done after %s", what, elapsed)
			return
		case errors.Is(err, errHopeless):
			require.FailNow(t, what, "%v", err)
		case ctx.Err() != nil:
			require.FailNow(t, what, "not done after %s: %s", timeout, last)
		case err.Error() != last:
			for line := range strings.SplitSeq(err.Error(), "\n") {
				if !strings.Contains(last, line) {
					t.Logf("%s: %s: %s", what, elapsed, line)
				}
			}
			last = err.Error()
		}
		time.Sleep(2 * time.Second)
	}
}

// attempt keeps one request to a server that has vanished from using up the whole deadline.
func attempt(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return check(ctx)
}

// stage runs a subtest that later ones build on, and ends the scenario if it fails.
func stage(t *testing.T, name string, run func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		t.FailNow()
	}
}
