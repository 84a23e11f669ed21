package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

var fallbackEvent = reconcile.Event{Reason: "FallbackChosen", Action: "Create", Warning: true}

// createServer creates the server as the first offering that Hetzner can deliver.
func (c Creator) createServer(ctx context.Context, s *Scope, spec hcloud.ServerSpec, offerings []offering) error {
	causes := make([]error, len(offerings)) // Why each offering is passed over.
	failed := make([]hcloud.FailedOrder, len(offerings))
	var turns []int
	for i, o := range offerings {
		if causes[i] = o.unavailable; o.unavailable == nil {
			failed[i] = s.Project.LastFailedOrder(spec.Name, o.serverType.Name, o.location)
			causes[i], turns = failed[i].Why, append(turns, i)
		}
	}
	// An order can take longer to fail than a refusal is remembered. The others get their turn before it is repeated.
	slices.SortStableFunc(turns, func(a, b int) int { return failed[a].At.Compare(failed[b].At) })
	for _, i := range turns {
		spec.Type, spec.Location = offerings[i].serverType, offerings[i].location
		log := ctrl.LoggerFrom(ctx).WithValues("serverType", spec.Type.Name, "location", spec.Location, "fallback", i > 0)
		_, err := s.Project.CreateServer(ctrl.LoggerInto(ctx, log), spec) // Start follows the server from here.
		switch {
		case hcloud.OfferRefused(err):
			causes[i] = err
			continue
		case err == nil && i > 0:
			why, _ := reconcile.ConditionFor(reconcile.Result{}, errors.Join(causes[:i]...))
			fallbackEvent.Emit(c.Recorder, s.HCloudMachine, "Ordered a %s server in %s as a fallback: %s", spec.Type.Name, spec.Location, why.Message)
		}
		return err
	}
	return explainRefusals(s, offerings, causes)
}

// reasonRank orders the causes. The first gives the condition its reason, so waits that end by themselves lead.
var reasonRank = map[string]int{infrav1.SoldOutReason: -4, infrav1.ActionFailedReason: -3, infrav1.LocationClosedReason: -2, infrav1.QuotaExceededReason: -1}

// explainRefusals returns each cause for which no offering can be had, and what to change.
func explainRefusals(s *Scope, offerings []offering, causes []error) error {
	var closed []string
	for i, cause := range causes {
		if reconcile.HasReason(cause, infrav1.LocationClosedReason) && !slices.Contains(closed, offerings[i].location) {
			closed = append(closed, offerings[i].location)
		}
	}
	waits, _ := reconcile.Split(errors.Join(causes...))
	// Which order has met which refusal differs from one reconcile to the next, and must not change the message.
	slices.SortFunc(waits, func(a, b *reconcile.WaitError) int {
		return cmp.Or(cmp.Compare(reasonRank[a.Reason], reasonRank[b.Reason]), strings.Compare(a.Message, b.Message))
	})
	var all []error
	for _, wait := range waits {
		all = append(all, wait)
	}
	reason := waits[0].Reason
	all = append(all, reconcile.Waitf(reason, "this is tried again unaided"))
	if advice := locationAdvice(s, closed); advice != "" {
		all = append(all, reconcile.Waitf(reason, "%s", advice))
	}
	if slices.ContainsFunc(waits, func(wait *reconcile.WaitError) bool { return wait.Reason != infrav1.LocationClosedReason }) {
		all = append(all, reconcile.Waitf(reason, "%s", fallbackAdvice(s)), templateAdvice(s, reason))
	}
	return errors.Join(all...)
}
