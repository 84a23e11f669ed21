package hcloud

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Most refusals of a new server hold for other orders too, and are remembered for all that they concern. Hetzner's code
// does not tell which those are, and the names of its limits are undocumented, so its message decides. With a message
// that is not known here, a refusal holds for fewer orders, which only costs requests.

// order is what the refusals of a new server depend on.
type order struct {
	name                        string
	serverType                  *ServerType
	location                    string
	ipv4, ipv6                  bool
	networkID, placementGroupID int64
}

// orderScope is the orders that a refusal holds for.
type orderScope struct {
	// key is that of the remembered refusal.
	key string
	// what is for messages, which must be the same for each of those orders.
	what string
	// everyOffer is true if no other type or location can help.
	everyOffer bool
}

func (o *order) anyServer() orderScope {
	return orderScope{key: "any server", what: "ordering a server", everyOffer: true}
}

func (o *order) sameAddresses() orderScope {
	return orderScope{key: fmt.Sprint("addresses ", o.ipv4, o.ipv6), what: "ordering a server with public addresses", everyOffer: true}
}

// sameCores is for a quota of cores. What refuses some cores also refuses more of them, but not fewer.
func (o *order) sameCores(cores int) orderScope {
	t := o.serverType
	return orderScope{key: fmt.Sprintf("%d %s %s cores", cores, t.cpuType, t.Architecture), what: fmt.Sprintf("ordering a server with %s cores", t.cpuType)}
}

func (o *order) sameLocation() orderScope {
	return orderScope{key: "location " + o.location, what: "ordering a server in " + o.location}
}

// sameType is for any other quota. None depends on the location, and one may be the network's.
func (o *order) sameType() orderScope {
	return orderScope{key: fmt.Sprintf("type %s in network %d", o.serverType.Name, o.networkID), what: fmt.Sprintf("ordering a %s server", o.serverType.Name)}
}

func (o *order) sameOffer() orderScope {
	what := fmt.Sprintf("ordering a %s server in %s", o.serverType.Name, o.location)
	return orderScope{key: what, what: what}
}

// samePlacement is for a placement that failed, perhaps only because the hosts with room have a server of the group.
func (o *order) samePlacement() orderScope {
	scope := o.sameOffer()
	scope.key += fmt.Sprint(" in group ", o.placementGroupID)
	return scope
}

// keys returns the keys of the scopes that the order is in, the widest first. It is nil for a request that is no order.
func (o *order) keys() []string {
	if o == nil {
		return nil
	}
	scopes := []orderScope{o.anyServer(), o.sameAddresses(), o.sameCores(o.serverType.Cores), o.sameLocation(), o.sameType(), o.sameOffer(), o.samePlacement()}
	return mapSlice(scopes, func(scope orderScope) string { return scope.key })
}

// smallerKeys returns the keys of orders with fewer cores. Their refusals hold for this one, but not the reverse.
func (o *order) smallerKeys() (keys []string) {
	for cores := 1; o != nil && cores < o.serverType.Cores; cores++ {
		keys = append(keys, o.sameCores(cores).key)
	}
	return keys
}

var typeNotOffered = regexp.MustCompile(`unsupported location for server type|server.type.* (deprecated|unavailable)`)

// widen returns the scope of a refusal, and the refusal in words that fit all of it. The scope is zero if the refusal
// concerns this request alone.
func (o *order) widen(why *reconcile.WaitError, timing Timing) (orderScope, *reconcile.WaitError) {
	code, message := answerOf(why)
	says := func(words string) bool { return strings.Contains(strings.ToLower(message), words) }
	scope, reason, fix := o.sameOffer(), why.Reason, ""
	switch {
	case reason == infrav1.QuotaExceededReason && says("core limit"):
		scope, fix = o.sameCores(o.serverType.Cores), quotaFix
	case reason == infrav1.QuotaExceededReason && says("primary ip"):
		scope, fix = o.sameAddresses(), quotaFix
	case reason == infrav1.QuotaExceededReason && says("server limit") && !says("per server"):
		scope, fix = o.anyServer(), quotaFix
	case reason == infrav1.QuotaExceededReason:
		scope, fix = o.sameType(), quotaFix
	case reason == infrav1.SoldOutReason && says("location disabled"):
		scope, reason = o.sameLocation(), infrav1.LocationClosedReason
	case code == hcloudgo.ErrorCodePlacementError:
		scope = o.samePlacement()
	case reason == infrav1.SoldOutReason:
	case code == hcloudgo.ErrorCodeInvalidServerType, code == hcloudgo.ErrorCodeInvalidInput && typeNotOffered.MatchString(strings.ToLower(message)):
		reason = infrav1.ServerTypeUnavailableReason
	default:
		return orderScope{}, why
	}
	widened := reconcile.Waitf(reason, "%s: %s (%s)%s", scope.what, message, code, fix).RetryAfter(timing.RefusalBackoff)
	widened.Cause = why.Cause
	return scope, widened
}

// answerOf returns what Hetzner said of a request or an action. The code is empty if it said nothing.
func answerOf(why *reconcile.WaitError) (code hcloudgo.ErrorCode, message string) {
	if action, ok := errors.AsType[hcloudgo.ActionError](why.Cause); ok {
		return hcloudgo.ErrorCode(action.Code), action.Message
	}
	answer, _ := errors.AsType[hcloudgo.Error](why.Cause)
	return answer.Code, detail(answer)
}

// offerError marks the refusal of an order that another type or location may not get.
type offerError struct{ error }

func (e offerError) Unwrap() error { return e.error }

// OfferRefused reports whether an error of CreateServer concerns only the type or the location.
func OfferRefused(err error) bool {
	_, is := errors.AsType[offerError](err)
	return is
}

// FailedOrder is an order that Hetzner accepted, and then failed to carry out.
type FailedOrder struct {
	At  time.Time
	Why error
}

type failedOrderKey struct{ name, serverType, location string }

// failedOrderTTL is long enough for a machine to try each of its other offers, however slowly they fail.
const failedOrderTTL = time.Hour

// LastFailedOrder returns the last FailedOrder of a server as a type in a location, or the zero value.
func (p *Project) LastFailedOrder(name, serverType, location string) FailedOrder {
	defer p.lock()()
	return p.failedOrders[failedOrderKey{name, serverType, location}]
}

// recordFailedOrder is for the failed action of a request, which may be no order. The lock is held.
func (p *Project) recordFailedOrder(o *order, why error) {
	if o == nil {
		return
	}
	now := p.clock.Now()
	maps.DeleteFunc(p.failedOrders, func(_ failedOrderKey, failed FailedOrder) bool { return now.Sub(failed.At) > failedOrderTTL })
	p.failedOrders[failedOrderKey{o.name, o.serverType.Name, o.location}] = FailedOrder{At: now, Why: why}
}
