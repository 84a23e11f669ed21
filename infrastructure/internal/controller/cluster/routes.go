package cluster

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ensureRoutes keeps the user's routes and the pod routes. network is nil if the cluster has none.
func (v *visit) ensureRoutes(ctx context.Context, network *hcloud.Network) error {
	if network == nil {
		return nil
	}
	var want []hcloud.Route
	for _, r := range v.hetzner.Spec.HCloudNetwork.Routes {
		route, ok := parseRoute(string(r.Destination) + " via " + r.Gateway)
		if !ok {
			return reconcile.Waitf(infrav1.InvalidConfigurationReason, "correct the route to %s in hcloudNetwork.routes", r.Destination)
		}
		want = append(want, route)
	}
	if v.hetzner.Spec.HCloudNetwork.PodRoutes {
		if err := v.confirmServers(ctx, v.members...); err != nil {
			return err
		}
	}
	pods, podsErr := v.podRoutes(ctx, network)
	if err := v.recordPodRoutes(ctx, network, pods); err != nil {
		return err
	}
	return errors.Join(podsErr, v.syncRoutes(ctx, network, append(want, pods...)))
}

// recordPodRoutes puts back on record the pod routes that a restore or a takeover has lost. A route from the
// cluster's pod range to one of its servers is its own, also in the user's network.
func (v *visit) recordPodRoutes(ctx context.Context, network *hcloud.Network, pods []hcloud.Route) error {
	var present []string
	for _, route := range pods {
		if slices.Contains(network.Routes, route) {
			present = append(present, route.String())
		}
	}
	return v.book.Add(ctx, "Route", present...)
}

// syncRoutes makes want the cluster's routes. Even the cluster's own network may hold routes of a cloud
// controller manager or of another cluster, so only those on record are ever taken for ours.
func (v *visit) syncRoutes(ctx context.Context, network *hcloud.Network, want []hcloud.Route) error {
	// Seen in the middle of a change, a route that is on its way would be taken off the record.
	if err := v.project.Networks().CheckIdle(network); err != nil {
		return err
	}
	plan := planRoutes(network, want, func(r hcloud.Route) bool { return v.book.Has("Route", r.String()) }, v.owns(&network.Meta))
	if err := v.book.Keep(ctx, "Route", plan.record); err != nil {
		return err
	}
	errs := plan.conflicts
	for _, route := range plan.add {
		errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.AddRoute(ctx, network, route))))
	}
	for _, route := range plan.remove {
		errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.DeleteRoute(ctx, network, route))))
	}
	return errors.Join(errs...)
}

type routePlan struct {
	add, remove []hcloud.Route
	// record lists the routes that are ours, or are about to be.
	record    []string
	conflicts []error
}

// planRoutes compares a network's routes with those wanted. In the cluster's own network, a route that
// is in the way is drift and is replaced. In another, it is someone else's.
func planRoutes(network *hcloud.Network, want []hcloud.Route, recorded func(hcloud.Route) bool, ownNetwork bool) routePlan {
	var plan routePlan
	for _, have := range network.Routes {
		wanted := slices.Contains(want, have)
		inTheWay := !wanted && slices.ContainsFunc(want, func(r hcloud.Route) bool { return collide(r, have) })
		if recorded(have) || (ownNetwork && (wanted || inTheWay)) {
			plan.record = append(plan.record, have.String())
			if !wanted {
				plan.remove = append(plan.remove, have)
			}
		}
	}
	for _, route := range want {
		if slices.Contains(network.Routes, route) {
			continue
		}
		i := slices.IndexFunc(network.Routes, func(have hcloud.Route) bool { return collide(route, have) })
		switch {
		case i < 0:
			plan.add = append(plan.add, route)
			plan.record = append(plan.record, route.String())
		case !slices.Contains(plan.remove, network.Routes[i]):
			plan.conflicts = append(plan.conflicts, reconcile.Waitf(infrav1.RouteConflictReason,
				"route %s overlaps route %s in network %q: remove that one if nothing needs it any more, or give this cluster a range of its own", route, network.Routes[i], network.Name))
		}
	}
	return plan
}

// collide reports whether Hetzner refuses the two routes side by side. A default route overlaps all
// others, and is allowed to.
func collide(a, b hcloud.Route) bool {
	return a.Destination == b.Destination || (a.Destination.Bits() > 0 && b.Destination.Bits() > 0 && a.Destination.Overlaps(b.Destination))
}

// parseRoute reads what hcloud.Route.String writes.
func parseRoute(text string) (hcloud.Route, bool) {
	destinationText, gatewayText, _ := strings.Cut(text, " via ")
	destination, destinationErr := netip.ParsePrefix(destinationText)
	gateway, gatewayErr := netip.ParseAddr(gatewayText)
	return hcloud.Route{Destination: destination.Masked(), Gateway: gateway}, destinationErr == nil && gatewayErr == nil
}
