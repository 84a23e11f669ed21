package hetznersim

import (
	"slices"
	"sort"
	"time"
)

// clock is the wall clock plus what Advance has added, with a queue of work
// that falls due on it. The simulator's lock guards it.
type clock struct {
	offset time.Duration
	queue  []event
	// firing is the due time of the event being run. Work that an event schedules
	// counts from there, so that one Advance runs a whole chain.
	firing time.Time
	timer  *time.Timer
}

type event struct {
	due time.Time
	run func()
}

func (s *Simulator) now() time.Time {
	if !s.clock.firing.IsZero() {
		return s.clock.firing
	}
	return time.Now().Add(s.clock.offset)
}

// timestamp is now as the APIs show it.
func (s *Simulator) timestamp() time.Time { return s.now().UTC().Truncate(time.Second) }

// after runs f under the lock once d has passed. Events that are due at the
// same time run in the order they were scheduled.
func (s *Simulator) after(d time.Duration, f func()) {
	due, queue := s.now().Add(d), s.clock.queue
	i := sort.Search(len(queue), func(i int) bool { return queue[i].due.After(due) })
	s.clock.queue = slices.Insert(queue, i, event{due, f})
}

// lock takes the simulator's lock and brings it up to the present. It returns
// the function that unlocks.
func (s *Simulator) lock() func() {
	s.mu.Lock()
	s.runDue()
	return s.unlock
}

func (s *Simulator) unlock() {
	defer s.mu.Unlock()
	if len(s.clock.queue) == 0 || s.closed {
		return
	}
	wait := s.clock.queue[0].due.Sub(s.now())
	if s.clock.timer == nil {
		s.clock.timer = time.AfterFunc(wait, func() { s.lock()() })
		return
	}
	s.clock.timer.Reset(wait)
}

func (s *Simulator) runDue() {
	c := &s.clock
	for now := s.now(); len(c.queue) > 0 && !c.queue[0].due.After(now); {
		next := c.queue[0]
		c.queue[0] = event{}
		c.queue = c.queue[1:]
		c.firing = next.due
		next.run()
		c.firing = time.Time{}
		s.touch()
	}
}

// Advance moves the simulator's clock forward. Actions finish, rate limits
// refill and blocks end as if that time had passed.
func (s *Simulator) Advance(d time.Duration) {
	defer s.lock()()
	s.clock.offset += max(d, 0)
	s.runDue()
}
