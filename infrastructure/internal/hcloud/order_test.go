package hcloud

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

// offer makes an order one for a type in a location.
func (f *fixture) offer(name, location string) func(*ServerSpec) {
	serverType, err := f.ServerType(f.t.Context(), name)
	require.NoError(f.t, err)
	return func(spec *ServerSpec) { spec.Type, spec.Location = serverType, location }
}

func (f *fixture) setQuota(quota hetznersim.Quota) {
	require.NoError(f.t, f.sim.SetQuota(hetznersim.DefaultProject, quota))
}

func (f *fixture) orders() int {
	return f.sim.Counts(hetznersim.Filter{Route: "POST /servers"}).Total()
}

func TestRefusalIsRememberedForTheOrdersThatItConcerns(t *testing.T) {
	type offer [2]string
	quota := func(q hetznersim.Quota) func(*fixture) { return func(f *fixture) { f.orderMany(1); f.setQuota(q) } }
	answer := func(code string) func(*fixture) { return func(f *fixture) { f.inject("POST /servers", code) } }
	for name, test := range map[string]struct {
		cause   func(*fixture)
		first   offer
		reason  string
		ofOffer bool
		// spared get the same refusal without a request, and unaffected get their server.
		spared, unaffected []offer
	}{
		"dedicated cores": {
			quota(hetznersim.Quota{DedicatedCores: 2}), offer{"ccx23", "fsn1"}, infrav1.QuotaExceededReason, true,
			[]offer{{"ccx23", "hel1"}, {"ccx33", "nbg1"}}, []offer{{"ccx13", "fsn1"}, {"cpx32", "fsn1"}},
		},
		"shared cores": {
			quota(hetznersim.Quota{SharedCores: 4}), offer{"cpx32", "fsn1"}, infrav1.QuotaExceededReason, true,
			[]offer{{"cx33", "hel1"}, {"cpx42", "fsn1"}}, []offer{{"cpx22", "fsn1"}, {"ccx23", "fsn1"}},
		},
		"servers":     {quota(hetznersim.Quota{Servers: 1}), offer{"cpx32", "fsn1"}, infrav1.QuotaExceededReason, false, []offer{{"ccx13", "hel1"}, {"cpx12", "nbg1"}}, nil},
		"primary IPs": {quota(hetznersim.Quota{PrimaryIPs: 1}), offer{"cpx32", "fsn1"}, infrav1.QuotaExceededReason, false, []offer{{"ccx13", "hel1"}}, nil},
		"an unknown limit": {
			answer("resource_limit_exceeded"), offer{"cpx22", "fsn1"}, infrav1.QuotaExceededReason, true, []offer{{"cpx22", "hel1"}}, []offer{{"cpx32", "fsn1"}},
		},
		"a closed location": {
			func(f *fixture) { require.NoError(f.t, f.sim.SetLocationClosed("fsn1", true)) }, offer{"cpx22", "fsn1"}, infrav1.LocationClosedReason, true,
			[]offer{{"ccx13", "fsn1"}}, []offer{{"cpx22", "nbg1"}},
		},
		"not sold there": {func(*fixture) {}, offer{"cpx11", "fsn1"}, infrav1.ServerTypeUnavailableReason, true, []offer{{"cpx11", "fsn1"}}, []offer{{"cpx11", "ash"}}},
		"deprecated":     {func(*fixture) {}, offer{"cx22", "fsn1"}, infrav1.ServerTypeUnavailableReason, true, []offer{{"cx22", "fsn1"}}, []offer{{"cx23", "fsn1"}}},
		"invalid type":   {answer("invalid_server_type"), offer{"cx23", "fsn1"}, infrav1.ServerTypeUnavailableReason, true, []offer{{"cx23", "fsn1"}}, []offer{{"cx33", "fsn1"}}},
		"placement":      {answer("placement_error"), offer{"cpx22", "fsn1"}, infrav1.SoldOutReason, true, []offer{{"cpx22", "fsn1"}}, []offer{{"cpx22", "hel1"}}},
		"other input":    {answer("invalid_input"), offer{"cpx22", "fsn1"}, infrav1.RequestRefusedReason, false, nil, []offer{{"cpx22", "fsn1"}}},
		"no permission":  {answer("forbidden"), offer{"cpx22", "fsn1"}, infrav1.ForbiddenReason, false, nil, nil},
		"a bad token":    {answer("unauthorized"), offer{"cpx22", "fsn1"}, infrav1.TokenRejectedReason, false, nil, nil},
		"an outage":      {answer("unavailable"), offer{"cpx22", "fsn1"}, infrav1.HetznerUnreachableReason, false, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			test.cause(f)
			refusal := errOf(f.order("first", f.offer(test.first[0], test.first[1])))
			require.True(t, reconcile.HasReason(refusal, test.reason), "%v", refusal)
			assert.Equal(t, test.ofOffer, OfferRefused(refusal))
			sent := f.orders()
			for _, o := range test.spared {
				err := errOf(f.order("other", f.offer(o[0], o[1])))
				assert.EqualError(t, err, refusal.Error(), o)
				assert.Equal(t, test.ofOffer, OfferRefused(err), o)
			}
			assert.Equal(t, sent, f.orders())
			for _, o := range test.unaffected {
				assert.NoError(t, errOf(f.order(o[0], f.offer(o[0], o[1]))), o)
			}
		})
	}
}

func TestRefusalOfAGroupOrOfAddressesLeavesOtherOrdersAlone(t *testing.T) {
	f := newFixture(t)
	f.inject("POST /servers", "placement_error")
	require.True(t, OfferRefused(errOf(f.order("grouped", func(s *ServerSpec) { s.PlacementGroupID = 1 }))))
	require.NoError(t, errOf(f.order("alone")))

	f.setQuota(hetznersim.Quota{PrimaryIPs: 2})
	require.Error(t, errOf(f.order("both", func(s *ServerSpec) { s.IPv6 = true })))
	assert.NoError(t, errOf(f.order("one")))
}

func TestLargerOrderDoesNotKeepASmallerOneWaiting(t *testing.T) {
	f := newFixture(t)
	f.setQuota(hetznersim.Quota{DedicatedCores: 1})
	require.Error(t, errOf(f.order("small", f.offer("ccx13", "fsn1"))))
	f.setQuota(hetznersim.Quota{DedicatedCores: 2})
	f.clock.Step(f.timing.MaxRetryInterval)
	require.Error(t, errOf(f.order("large", f.offer("ccx33", "fsn1"))))
	assert.NoError(t, errOf(f.order("small", f.offer("ccx13", "fsn1"))))
}

func TestOrderThatMeetsAnotherRefusalLeavesTheQuestionToTheNext(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.sim.SetLocationClosed("fsn1", true))
	require.Error(t, errOf(f.order("first")))
	require.NoError(t, f.sim.SetLocationClosed("fsn1", false))
	require.NoError(t, f.sim.SetOffer("cpx22", "fsn1", hetznersim.Offer{SoldOut: true}))
	f.clock.Step(f.timing.MaxRetryInterval)
	require.True(t, reconcile.HasReason(errOf(f.order("first")), infrav1.SoldOutReason))
	assert.NoError(t, errOf(f.order("second", f.offer("cpx32", "fsn1"))))
}

func TestOrderThatKeepsFailingLaterIsNotTakenForDrift(t *testing.T) {
	f := newFixture(t)
	f.fault("POST /servers", maxSuccesses+1, hetznersim.Effect{FailAction: "resource_unavailable"})
	for range maxSuccesses + 1 {
		require.True(t, accepted(f.order("worker")))
		f.finish()
		require.True(t, reconcile.HasReason(errOf(f.order("worker")), infrav1.SoldOutReason))
		f.clock.Step(f.timing.MaxRetryInterval)
	}
	assert.True(t, OfferRefused(f.LastFailedOrder("worker", "cpx22", "fsn1").Why))
	assert.Zero(t, f.LastFailedOrder("other", "cpx22", "fsn1"))
}
