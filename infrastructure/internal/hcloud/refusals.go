package hcloud

import (
	"cmp"
	"maps"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// request names a change, so that its outcome can be remembered. Reconcilers are woken far more often
// than a refusal is worth repeating, and would otherwise spend the budget on hearing it again.
type request struct {
	// what is for messages: `adding route x to network "y"`.
	what string
	// content tells apart requests that read the same, so that a corrected one is sent at once.
	content string
	// offer is the server type and location of an order. Whether that is sold out or over quota
	// holds for all orders in the project.
	offer string
	// touches are further servers that the change shows on, which are read again after it.
	touches []int64
	// rereads has the resource read just before the request, which is not sent if it has changed.
	rereads bool
	// deletes is true if the resource goes.
	deletes bool
	// ready reports whether an ordered server shows all that its order's actions bring about.
	ready func(*Server) bool
}

// key returns under which key a refusal for a reason is remembered.
func (r request) key(reason string) string {
	if r.offer != "" && (reason == infrav1.SoldOutReason || reason == infrav1.QuotaExceededReason) {
		return "offer " + r.offer
	}
	return r.what + r.content
}

func (r request) keys() []string { return []string{r.key(""), r.key(infrav1.SoldOutReason)} }

type refusal struct {
	why   *reconcile.WaitError
	until time.Time
	// failures counts the refusals, and repeats the times that the same request succeeded.
	failures, repeats int
}

// futileRepeats is how often the same change may succeed before it is clear that something undoes it.
const futileRepeats = 5

// permit returns the refusal that still stands against a request. The lock is held.
func (p *Project) permit(r request) error {
	now := time.Now()
	for _, key := range r.keys() {
		if known := p.refusals[key]; known != nil && now.Before(known.until) {
			remembered := known.why.RetryAfter(known.until.Sub(now))
			remembered.Cause = nil // Nothing was sent this time.
			return remembered
		}
	}
	// One order finds out whether an offer is back, while the others keep waiting.
	if known := p.refusals[r.key(infrav1.SoldOutReason)]; known != nil && r.offer != "" {
		known.until = now.Add(p.timing.Settle)
	}
	return nil
}

// refuse remembers a refusal, and returns it with the time of the next attempt. The lock is held.
func (p *Project) refuse(r request, why *reconcile.WaitError) *reconcile.WaitError {
	if why.Reason == infrav1.WaitingForBudgetReason || why.Reason == infrav1.TokenRejectedReason {
		if known := p.refusals[r.key(infrav1.SoldOutReason)]; known != nil && r.offer != "" {
			known.until = time.Now() // This order has found out nothing, and leaves that to the next.
		}
		return why // These are the project's, and not this request's.
	}
	key := r.key(why.Reason)
	known := cmp.Or(p.refusals[key], &refusal{})
	known.failures++
	longest := p.timing.Slow
	if key != r.key("") || why.RequeueAfter < p.timing.Settle {
		longest = 2 * p.timing.Settle // One request a minute is cheap, and recovery should be prompt.
	}
	known.why = why.RetryAfter(backoff(why.RequeueAfter, known.failures, longest))
	known.until = time.Now().Add(known.why.RequeueAfter)
	p.refusals[key] = known
	return known.why
}

// succeed notes that Hetzner accepted a request. The lock is held.
func (p *Project) succeed(r request) {
	if r.offer != "" {
		delete(p.refusals, r.key(infrav1.SoldOutReason))
	}
	known := cmp.Or(p.refusals[r.key("")], &refusal{})
	known.until = time.Now()
	if known.repeats++; known.repeats >= futileRepeats {
		known.why = reconcile.Waitf(infrav1.DriftedReason, "%s keeps being needed: stop whatever undoes it", r.what)
		known.until = known.until.Add(backoff(p.timing.Settle, known.repeats-futileRepeats+1, p.timing.Slow))
	}
	p.refusals[r.key("")] = known
}

// forgetRefusals drops what nobody has run into for a while. The lock is held.
func (p *Project) forgetRefusals(now time.Time) {
	maps.DeleteFunc(p.refusals, func(_ string, r *refusal) bool { return now.Sub(r.until) > 2*p.timing.Settle })
	maps.DeleteFunc(p.answers, func(_ string, at time.Time) bool { return now.Sub(at) > p.timing.Settle })
}
