package hcloud

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"sigs.k8s.io/controller-runtime/pkg/log"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// request describes a request, so that its outcome can be remembered. Objects are reconciled far more often
// than a refused request is worth repeating, and would otherwise spend the budget on the same refusal.
type request struct {
	// what is for messages: `adding route x to network "y"`.
	what string
	// content tells apart requests with the same what, so that a corrected one is sent at once.
	content string
	// order is nil unless a server is created.
	order *order
	// touches are further servers that the change shows on, which are read again after it.
	touches []int64
	// server is the one that a change to a volume locks too, or nil.
	server *Server
	// recurs is true if it is no sign of drift that the same request is needed again and again.
	recurs bool
	// rereads has the resource read just before the request, which is not sent if it has changed.
	rereads bool
	// fixedName says that a create cannot succeed twice, since each attempt asks for the same unique name.
	fixedName bool
	// slow has the actions polled at growing intervals, unless others are polled anyway.
	slow bool
	// deletes is true if the resource goes.
	deletes bool
	// lifecycle is nil unless a server is created or deleted.
	lifecycle *lifecycle
	// ready reports whether a new server shows all that the actions of its create bring about.
	ready func(*Server) bool
	// staysOff is true for a new server that its create does not start.
	staysOff bool
	// caller is who asked.
	caller caller
	// log names the resource and the object that asked, also once that reconcile has ended.
	log logr.Logger
}

// lifecycle holds the log messages for the creation or deletion of a server.
type lifecycle struct{ began, ended string }

// key is that of the refusals that concern this request alone.
func (r request) key() string { return r.what + r.content }

func (r request) logRefusal(why *reconcile.WaitError) {
	if action, ok := errors.AsType[hcloudgo.ActionError](why.Cause); ok {
		r.log.Info("Action failed at Hetzner", "request", r.what, "code", action.Code, "err", why.Cause)
	} else if answer, ok := errors.AsType[hcloudgo.Error](why.Cause); ok {
		r.log.Info("Hetzner refused a request", "request", r.what, "code", answer.Code, "err", why.Cause)
	} else if why.Cause != nil {
		r.log.Info("Hetzner did not answer a request", "request", r.what, "err", why.Cause)
	}
}

type refusal struct {
	why   *reconcile.WaitError
	until time.Time
	// failures counts the refusals, and successes the times that the same request was accepted.
	failures, successes int
	// logged is the message of the last refusal since the request was accepted. It is not logged again.
	logged string
	// ofOffer is true if it is an order's, and another type or location may help.
	ofOffer bool
	// probing is true while until has been put off for an order that finds out whether the refusal still holds.
	probing bool
}

func (r *refusal) asError(why *reconcile.WaitError) error {
	if r.ofOffer {
		return offerError{why}
	}
	return why
}

// maxSuccesses is how often the same change may succeed before it is clear that something undoes it.
const maxSuccesses = 5

// checkBackoff returns the remembered refusal of a request that is not yet to be repeated, or why it has to wait its turn.
func (p *Project) checkBackoff(r request) error {
	defer p.lock()()
	if err := p.checkOperations(r.caller); err != nil {
		return err
	}
	now := p.clock.Now()
	shared := r.order.keys()
	for _, key := range slices.Concat([]string{r.key()}, shared, r.order.smallerKeys()) {
		if known := p.refusals[key]; known != nil && now.Before(known.until) {
			remembered := known.why.RetryAfter(known.until.Sub(now))
			remembered.Cause = nil // Nothing was sent this time.
			return known.asError(remembered)
		}
	}
	// One order finds out whether a refusal still holds, while the others keep waiting.
	for _, key := range shared {
		if known := p.refusals[key]; known != nil {
			known.until, known.probing = now.Add(p.timing.RefusalBackoff), true
		}
	}
	return nil
}

// recordRefusal logs and remembers a refusal, and returns it with the time of the next attempt. The lock is held.
func (p *Project) recordRefusal(r request, why *reconcile.WaitError) error {
	for _, key := range r.order.keys() {
		if known := p.refusals[key]; known != nil && known.probing {
			known.until, known.probing = p.clock.Now(), false // Unless it is renewed below, the next order has to find out.
		}
	}
	if concernsProject(why) {
		r.logRefusal(why)
		return why
	}
	var scope orderScope
	if r.order != nil {
		scope, why = r.order.widen(why, p.timing)
	}
	if scope.key != "" {
		delete(p.refusals, r.key()) // An order that Hetzner accepts and then fails does not count towards maxSuccesses.
	}
	key := cmp.Or(scope.key, r.key())
	known := cmp.Or(p.refusals[key], &refusal{})
	if known.logged != why.Message {
		r.logRefusal(why)
	}
	known.failures++
	limit := p.timing.ResyncPeriod
	if scope.key != "" || why.RequeueAfter < p.timing.RefusalBackoff {
		limit = p.timing.MaxRetryInterval // It will end by itself.
	}
	known.why, known.logged = why.RetryAfter(backoff(why.RequeueAfter, known.failures, limit)), why.Message
	known.until = p.clock.Now().Add(known.why.RequeueAfter)
	known.ofOffer = (scope.key != "" && !scope.everyOffer) || (r.order != nil && why.Reason == infrav1.ActionFailedReason)
	p.refusals[key] = known
	return known.asError(known.why)
}

// recordSuccess remembers that Hetzner accepted a request. The lock is held.
func (p *Project) recordSuccess(r request) {
	for _, key := range r.order.keys() {
		delete(p.refusals, key)
	}
	if r.recurs {
		delete(p.refusals, r.key())
		return
	}
	known := cmp.Or(p.refusals[r.key()], &refusal{})
	known.until, known.logged = p.clock.Now(), ""
	if known.successes++; known.successes >= maxSuccesses {
		known.why = reconcile.Waitf(infrav1.DriftedReason, "%s keeps being needed: stop whatever undoes it", r.what)
		known.until = known.until.Add(backoff(p.timing.RefusalBackoff, known.successes-maxSuccesses+1, p.timing.ResyncPeriod))
	}
	p.refusals[r.key()] = known
}

// readWithBackoff makes a reconciler's read, unless the same one has just failed. That failure is then returned again.
func (p *Project) readWithBackoff(ctx context.Context, what string, read func() error) error {
	r := request{what: what, log: log.FromContext(ctx)}
	if err := p.checkBackoff(r); err != nil {
		return err
	}
	if why, failed := errors.AsType[*reconcile.WaitError](read()); failed {
		defer p.lock()()
		return p.recordRefusal(r, why)
	}
	return nil
}

// expireRefusals drops the refusals and searches that have not been repeated for a while. The lock is held.
func (p *Project) expireRefusals(now time.Time) {
	maps.DeleteFunc(p.refusals, func(_ string, r *refusal) bool { return now.Sub(r.until) > p.timing.MaxRetryInterval })
	maps.DeleteFunc(p.nameSearches, func(_ string, at time.Time) bool { return now.Sub(at) > p.timing.RecheckInterval })
}
