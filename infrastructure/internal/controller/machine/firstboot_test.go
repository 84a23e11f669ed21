package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBootingServersShareTheirReads(t *testing.T) {
	const interval = 45 * time.Second
	tick := time.Now().Truncate(interval)
	now := tick.Add(5 * time.Second)
	for name, test := range map[string]struct {
		running time.Duration
		due     time.Time
		next    time.Duration
	}{
		"one that has just started is not read": {running: 40 * time.Second, next: 40 * time.Second},
		"one that has run for an interval is":   {running: 50 * time.Second, due: tick, next: 40 * time.Second},
		"an older one at the same time":         {running: 617 * time.Second, due: tick, next: 40 * time.Second},
		"in the end it is left to the resync":   {running: 31 * time.Minute},
	} {
		due, next := bootPollTimes(now.Add(-test.running), now, interval)
		assert.Equal(t, test.due, due, name)
		assert.Equal(t, test.next, next, name)
	}
}
