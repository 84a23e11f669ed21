package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// What the user brought is left as it was found, apart from what the record says that we added.

type setPlan struct {
	remove []string
	// ours are the entries that we added and that are still there, and those that we are about to add.
	ours []string
}

// planSet compares the entries that a resource has with those wanted.
func planSet(have, want []string, mayRemove func(string) bool) setPlan {
	var plan setPlan
	for _, entry := range have {
		if mayRemove(entry) {
			plan.ours = append(plan.ours, entry)
			if !slices.Contains(want, entry) {
				plan.remove = append(plan.remove, entry)
			}
		}
	}
	for _, entry := range want {
		if !slices.Contains(have, entry) {
			plan.ours = append(plan.ours, entry)
		}
	}
	return plan
}

// mayRemove tells which entries on the load balancer are ours: on the cluster's own, all of them.
func (v *visit) mayRemove(kind string) func(string) bool {
	return func(entry string) bool { return !v.broughtLoadBalancer() || v.book.Has(kind, entry) }
}

// keepOnBorrowed records which entries on the user's load balancer are ours.
func (v *visit) keepOnBorrowed(ctx context.Context, kind string, entries []string) error {
	if !v.broughtLoadBalancer() {
		return nil
	}
	return v.book.Keep(ctx, kind, entries)
}

// The settings of the user's load balancer that the spec can override.
const (
	algorithmSetting = "algorithm="
	publicSetting    = "public="
)

// rememberSetting records what a setting of the user's load balancer was before we first changed it.
func (v *visit) rememberSetting(ctx context.Context, setting, value string) error {
	if !v.broughtLoadBalancer() || v.formerSetting(setting) != "" {
		return nil
	}
	return v.book.Add(ctx, "Setting", setting+value)
}

func (v *visit) formerSetting(setting string) string {
	for _, entry := range v.book.Added("Setting") {
		if value, ok := strings.CutPrefix(entry, setting); ok {
			return value
		}
	}
	return ""
}

// returnLoadBalancer takes our additions off the user's load balancer, and our labels last, since they
// are how it is found.
func (v *visit) returnLoadBalancer(ctx context.Context, lb *hcloud.LoadBalancer) error {
	if err := v.project.LoadBalancers().CheckIdle(lb); err != nil {
		return err
	}
	if err := errors.Join(v.syncServices(ctx, lb, nil), v.returnIPTargets(ctx, lb)); err != nil {
		return err
	}
	if former := v.formerSetting(algorithmSetting); former != "" && former != lb.Algorithm {
		return v.note(changedEvent, pass.Outcome(v.project.SetAlgorithm(ctx, lb, former)))
	}
	if v.formerSetting(publicSetting) != "" && !lb.Public {
		return v.note(changedEvent, pass.Outcome(v.project.SetPublic(ctx, lb, true)))
	}
	for _, attachment := range lb.Private {
		if v.book.Has("Attachment", strconv.FormatInt(attachment.NetworkID, 10)) {
			return v.note(changedEvent, pass.Outcome(v.project.DetachLoadBalancer(ctx, lb, attachment.NetworkID)))
		}
	}
	if lb.Protected && v.protects(lb) {
		return v.liftProtection(ctx, lb)
	}
	return dropMarks(ctx, v, v.project.LoadBalancers(), lb)
}

func (v *visit) returnIPTargets(ctx context.Context, lb *hcloud.LoadBalancer) error {
	added := slices.DeleteFunc(slices.Clone(lb.Targets), func(t hcloud.Target) bool { return !v.book.Has("Target", t.IP.String()) })
	return v.changeTargets(ctx, lb, nil, added)
}

// returnNetwork takes our routes and our subnet out of the user's network.
func (v *visit) returnNetwork(ctx context.Context) error {
	if len(v.book.Added("Route"))+len(v.book.Added("Subnet")) == 0 {
		return nil
	}
	network, _, err := v.findNetwork(ctx)
	if network == nil {
		if reconcile.HasReason(err, infrav1.NetworkNotFoundReason) {
			return nil
		}
		return err
	}
	if err := v.project.Networks().FreshAt(network, v.hetzner.DeletionTimestamp.Time); err != nil {
		return err
	}
	if err := v.syncRoutes(ctx, network, nil); err != nil {
		return err
	}
	for _, subnet := range network.Subnets {
		if !v.book.Has("Subnet", subnet.Range.String()) {
			continue
		}
		// Hetzner refuses while others have an address in it. It is then theirs to keep.
		if err := pass.Outcome(v.project.DeleteSubnet(ctx, network, subnet)); !reconcile.HasReason(err, infrav1.RequestRefusedReason) && !reconcile.HasReason(err, infrav1.InUseReason) {
			return v.note(changedEvent, err)
		}
		keptEvent.Emit(v.Recorder, v.hetzner, "Subnet %s stays in network %q, since Hetzner refuses to remove it", subnet.Range, network.Name)
	}
	return nil
}
