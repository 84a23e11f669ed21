package hetznersim

import (
	"cmp"
	"slices"
)

// maxLog bounds the memory of a simulator that runs for days. Counts stay exact.
const maxLog = 200_000

// Count is the number of requests with one project, route and status.
type Count struct {
	Project string
	Route   string
	Status  int
	N       int
}

// Counts is a table of requests, sorted by project, route and status.
type Counts []Count

// Total is the number of requests.
func (c Counts) Total() int {
	total := 0
	for _, row := range c {
		total += row.N
	}
	return total
}

// WithStatus is the number of requests that were answered with the status.
func (c Counts) WithStatus(status int) int {
	return slices.DeleteFunc(slices.Clone(c), func(row Count) bool { return row.Status != status }).Total()
}

type countKey struct {
	project, route string
	status         int
}

func (s *Simulator) record(r Request) {
	s.counts[countKey{r.Project, r.Route, r.Status}]++
	if len(s.log) >= maxLog {
		s.log = slices.Delete(s.log, 0, maxLog/2)
	}
	s.log = append(s.log, r)
}

// Requests returns the matching requests that have been answered, in order of
// arrival. At least the latest 100,000 are kept.
func (s *Simulator) Requests(f Filter) []Request {
	defer s.lock()()
	var out []Request
	for _, r := range s.log {
		if f.matches(r) {
			out = append(out, r)
		}
	}
	slices.SortFunc(out, func(a, b Request) int { return cmp.Compare(a.Seq, b.Seq) })
	return out
}

// Counts counts the matching requests that have been answered.
func (s *Simulator) Counts(f Filter) Counts {
	defer s.lock()()
	var out Counts
	for k, n := range s.counts {
		if f.matches(Request{Project: k.project, Route: k.route}) {
			out = append(out, Count{Project: k.project, Route: k.route, Status: k.status, N: n})
		}
	}
	slices.SortFunc(out, func(a, b Count) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Route, b.Route), cmp.Compare(a.Status, b.Status))
	})
	return out
}

// ResetRequests empties the log and the counts.
func (s *Simulator) ResetRequests() {
	defer s.lock()()
	s.log = nil
	clear(s.counts)
}
