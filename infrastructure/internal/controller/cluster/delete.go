package cluster

import (
	"context"
	"errors"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// remove deletes what the cluster made, and lets the object go once Hetzner shows none of it.
func (v *visit) remove(ctx context.Context) error {
	// The machines need this object for their credentials.
	if len(v.members) > 0 {
		return errors.Join(reconcile.Waitf(infrav1.WaitingForMachinesReason, "waiting for the cluster's machines, such as %s, to be deleted; deleting the Cluster deletes them",
			v.members[0].Object.GetName()), v.followToken(ctx))
	}
	if v.book.OwnerID == "" && !v.namesResources() {
		return v.book.Release(ctx)
	}
	if abandoned, err := v.abandoned(); err != nil {
		return err
	} else if abandoned {
		abandonedEvent.Emit(v.Recorder, v.hetzner, "Leaving the resources labelled %s=%s at Hetzner", infrav1.OwnerLabel, v.book.OwnerID)
		return v.book.Release(ctx)
	}
	return access.OfferAbandon(v.hetzner, v.removeAtHetzner(ctx))
}

func (v *visit) abandoned() (bool, error) {
	return annotation.Bool(v.hetzner, infrav1.AbandonAnnotation)
}

// namesResources reports whether status has the ID of any resource.
func (v *visit) namesResources() bool {
	return v.hetzner.Status.Network.ID != 0 || v.loadBalancerID() != 0 || len(v.hetzner.Status.HCloudPlacementGroups) > 0
}

// followToken keeps the record up to date while the machines go, so that a token that is rotated
// meanwhile is not taken for another project's once they are gone.
func (v *visit) followToken(ctx context.Context) error {
	if abandoned, err := v.abandoned(); err != nil || abandoned || v.book.OwnerID == "" {
		return err
	}
	return v.open(ctx)
}

func (v *visit) removeAtHetzner(ctx context.Context) error {
	if err := v.open(ctx); err != nil {
		return err
	}
	// The order of the deletions depends on these kinds. Any other only keeps the deletion from ending.
	if err := v.project.Require(hcloud.KindNetwork, hcloud.KindLoadBalancer); err != nil {
		return err
	}
	if err := errors.Join(v.removeResources(ctx), v.project.Require(v.project.Kinds()...)); err != nil {
		return err
	}
	// The inventory does not hold what a create made whose reply was lost. So ask, once none can be on its way.
	if err := v.project.AwaitCreates(v.book.OwnerID); err != nil {
		return err
	}
	if err := v.project.SearchAll(ctx, v.book.OwnerID); err != nil {
		return err
	}
	_, foreign := v.partition(v.book.OwnerID)
	if err := v.removeResources(ctx); err != nil {
		return err
	}
	if len(foreign) == 0 { // Clusters with one owner ID share the key.
		if err := v.project.DeletePlaceholderKey(ctx, v.book.OwnerID); err != nil {
			return err
		}
	}
	return v.book.Release(ctx)
}

// removeResources returns nil if the inventory shows nothing left to do.
func (v *visit) removeResources(ctx context.Context) error {
	p := v.project
	var errs []error
	for _, orphan := range v.ownServers() {
		errs = append(errs, v.deleteOrphan(ctx, orphan))
	}
	for _, lb := range v.ownLoadBalancers() {
		errs = append(errs, v.deleteLoadBalancer(ctx, lb))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}

	// These are in use until the servers are gone.
	for _, lb := range v.borrowedLoadBalancers() {
		errs = append(errs, v.returnLoadBalancer(ctx, lb))
	}
	lbErr := errors.Join(errs...)
	for _, firewall := range v.ownFirewalls() {
		errs = append(errs, deleteGroup(ctx, v, p.Firewalls(), firewall))
	}
	for _, group := range v.ownPlacementGroups() {
		errs = append(errs, deleteGroup(ctx, v, p.PlacementGroups(), group))
	}
	if lbErr == nil {
		errs = append(errs, v.removeNetworks(ctx))
	}
	return errors.Join(errs...)
}

func (v *visit) deleteOrphan(ctx context.Context, server *hcloud.Server) error {
	servers := v.project.Servers()
	if err := servers.FreshAt(server, v.hetzner.DeletionTimestamp.Time); err != nil {
		return err
	}
	if server.Protected {
		return servers.AwaitFix(server, reconcile.Waitf(infrav1.ProtectedReason,
			"server %q is protected from deletion: lift the protection, or take the label %s off it to keep it", server.Name, infrav1.OwnerLabel))
	}
	return v.note(deletedEvent, pass.Outcome(servers.Delete(ctx, server)))
}

func (v *visit) deleteLoadBalancer(ctx context.Context, lb *hcloud.LoadBalancer) error {
	if lb.Protected && v.protects(lb) {
		return v.liftProtection(ctx, lb)
	}
	return deleteUnlessProtected(ctx, v, v.project.LoadBalancers(), lb, nil)
}

func (v *visit) removeNetworks(ctx context.Context) error {
	own := v.ownNetworks()
	if len(own) == 0 {
		return v.returnNetwork(ctx)
	}
	var errs []error
	for _, network := range own {
		errs = append(errs, deleteUnlessProtected(ctx, v, v.project.Networks(), network, func() error { return v.checkVacant(ctx, network) }))
	}
	return errors.Join(errs...)
}

// checkVacant returns a hold while others are in a network, since deleting it would cut them off unasked.
func (v *visit) checkVacant(ctx context.Context, network *hcloud.Network) error {
	if err := checkUnused(v, v.project.Networks(), network); err != nil {
		return err
	}
	for _, id := range network.LoadBalancerIDs {
		lb, err := v.project.LoadBalancers().Confirm(ctx, id)
		switch {
		case err != nil:
			return err
		case lb == nil || !lb.Private.In(network.ID).IsValid():
		case lb.ID == v.loadBalancerID(): // The cluster's own, which is kept for its protection.
		default:
			return v.project.LoadBalancers().AwaitFix(lb, reconcile.Waitf(infrav1.InUseReason,
				"load balancer %q is not the cluster's and is in network %q: delete or detach it, or protect the network from deletion to keep it", lb.Name, network.Name))
		}
	}
	return nil
}

// deleteUnlessProtected deletes a resource, if check has no objection. check may be nil. A protected
// resource is one that the user wants to keep, and only loses the cluster's labels.
func deleteUnlessProtected[T hcloud.Resource](ctx context.Context, v *visit, table *hcloud.Table[T], item T, check func() error) error {
	if err := table.ReadSince(item, v.hetzner.DeletionTimestamp.Time); err != nil {
		return err
	}
	if item.Info().Protected {
		err := dropMarks(ctx, v, table, item)
		if _, accepted := pass.Accepted(err); accepted {
			keptEvent.Emit(v.Recorder, v.hetzner, "The %s %q is protected from deletion, and stays at Hetzner", table.Kind(), item.Info().Name)
		}
		return err
	}
	if check != nil {
		if err := check(); err != nil {
			return err
		}
	}
	return v.note(deletedEvent, pass.Outcome(table.Delete(ctx, item)))
}

type groupResource interface {
	hcloud.Resource
	hcloud.Group
}

// deleteGroup deletes a firewall or a placement group that no server needs.
func deleteGroup[T groupResource](ctx context.Context, v *visit, table *hcloud.Table[T], group T) error {
	if err := table.CheckIdle(group); err != nil {
		return err
	}
	if err := checkUnused(v, table, group); err != nil {
		return err
	}
	return v.note(deletedEvent, pass.Outcome(table.Delete(ctx, group)))
}

func checkUnused[T groupResource](v *visit, table *hcloud.Table[T], group T) error {
	if others := v.project.Members(group); len(others) > 0 {
		return table.AwaitFix(group, reconcile.Waitf(infrav1.InUseReason, "the servers %v are not the cluster's and use its %s %q: take them out of it",
			others, table.Kind(), group.Info().Name))
	}
	return nil
}
