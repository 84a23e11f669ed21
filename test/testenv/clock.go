package testenv

import (
	"sync/atomic"
	"time"
)

// Clock runs with the real one, as far ahead as a test has put it. It is a clock.PassiveClock.
type Clock struct{ ahead atomic.Int64 }

// Advance puts the clock further ahead.
func (c *Clock) Advance(d time.Duration) { c.ahead.Add(int64(d)) }

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Since returns the time from t until Now.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
