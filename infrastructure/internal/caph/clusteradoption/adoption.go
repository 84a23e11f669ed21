// Package clusteradoption takes over a HetznerCluster that CAPH has reconciled, by labelling the resources that its
// status names.
package clusteradoption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/infrastructure/internal/resource/loadbalancer"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/ownerid"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	adoptedEvent = reconcile.Event{Reason: "Adopted", Action: "Adopt"}
	yieldedEvent = reconcile.Event{Reason: "CAPHInstalled", Action: "Reconcile", Warning: true}
)

// Reconcile stands in for the cluster's own reconcile while CAPH is installed, and until what it made is adopted.
// Before that, the resources would look missing and be created again. If handled is false, the caller goes on.
func Reconcile(ctx context.Context, r runner.Runner, projects access.Projects, s *resource.Scope) (result ctrl.Result, handled bool, err error) {
	if conflict, err := caph.Provider.FindConflict(ctx, s.Client); err != nil {
		return result, true, err
	} else if conflict != "" {
		yieldedEvent.Emit(s.Recorder, s.Hetzner, "%s", conflict) // The status is CAPH's to write.
		return result, true, nil
	}
	deleting := !s.Hetzner.DeletionTimestamp.IsZero()
	abandoned, unreadable := annotation.Bool(s.Hetzner, infrav1.AbandonAnnotation) // The deletion stops for a value that cannot be read.
	empty := len(s.Machines) == 0 && caph.ResourceIDs(s.Hetzner) == nil && s.Record.Adopting == nil
	if !caph.Adopting(s.Hetzner) || (deleting && (abandoned || unreadable != nil || empty)) {
		return result, false, nil
	}
	// While only machines or a person are awaited, the normal reconcile runs and keeps the load balancer's targets.
	if resourcesAdopted(s.Hetzner) {
		if active, err := r.Active(ctx, s.Cluster, s.Hetzner); active || err != nil {
			return result, err != nil, err
		}
	}
	result, err = r.Adopt(ctx, s.Cluster, s.Hetzner, nil, func(ctx context.Context) (reconcile.Result, error) {
		missing, result, err := adopt(ctx, projects, s)
		if err == nil && result.Done() {
			err = awaitMachines(s, missing)
		} else if deleting {
			err = access.OfferAbandon(s.Hetzner, err)
		}
		return result, err
	})
	return result, true, err
}

// UpdateCondition keeps the condition Adopted up to date once the cluster is reconciled as any other.
func UpdateCondition(s *resource.Scope) (err error) {
	if conditions.Has(s.Hetzner, infrav1.AdoptedCondition) {
		if !conditions.IsTrue(s.Hetzner, infrav1.AdoptedCondition) {
			err = awaitMachines(s, nil)
		}
		reconcile.SetCondition(s.Hetzner, infrav1.AdoptedCondition, reconcile.Result{}, err)
	}
	return err
}

// resourcesAdopted reports whether the adoption only waits for machines or for a person. A condition without
// a generation has been through CAPH's schema, and is from an earlier adoption.
func resourcesAdopted(c *infrav1.HetznerCluster) bool {
	adopted := conditions.Get(c, infrav1.AdoptedCondition)
	return adopted != nil && adopted.ObservedGeneration != 0 &&
		(adopted.Reason == infrav1.WaitingForMachinesReason || adopted.Reason == infrav1.NeedsReviewReason)
}

// adopt labels the resources that CAPH's status names. Once it is done, missing tells which of them do not exist.
func adopt(ctx context.Context, projects access.Projects, s *resource.Scope) (missing []string, result reconcile.Result, err error) {
	restoreIDs(&s.Hetzner.Status, s.Record.Adopting, caph.ResourceIDs(s.Hetzner))
	s.Record.Stage(func(r *infrav1.Record) { // This is saved along with the owner ID, and before the first label.
		r.CreatedByCAPH = r.CreatedByCAPH || r.OwnerID == ""
		if !resourcesAdopted(s.Hetzner) {
			r.Adopting = cmp.Or(caph.ResourceIDs(s.Hetzner), r.Adopting)
		}
	})
	s.Hetzner.Status.FailureDomains = s.Hetzner.Spec.FailureDomains()
	if s.Cluster != nil && ptr.Deref(s.Cluster.Status.Initialization.InfrastructureProvisioned, false) {
		s.Hetzner.Status.Initialization.Provisioned = new(true)
	}
	named, err := open(ctx, projects, s)
	if err != nil {
		return nil, result, err
	}
	// One at a time, so that of two clusters that name the same resources, one gets them all.
	for _, r := range named {
		switch {
		case r.meta == nil:
			missing = append(missing, fmt.Sprintf("%s %d, which CAPH used, does not exist", r.kind, r.id))
		case r.meta.User() == "" || (r.meta.User() == s.Owner.ID && !s.Owner.Foreign(r.meta)):
			if result, err := r.label(ctx); err != nil || !result.Done() {
				return nil, result, err
			}
		case s.Hetzner.DeletionTimestamp.IsZero():
			return nil, result, reconcile.Waitf(infrav1.OwnershipConflictReason,
				"%s %q, which CAPH used, belongs to the cluster with the owner ID %s: if that is gone, remove its labels that start with %s; otherwise take the ID %d out of this object's status",
				r.kind, r.meta.Name, r.meta.User(), infrav1.Prefix, r.id).RetryAfter(s.Project.Timing().RecheckInterval)
		}
	}
	return missing, result, s.Record.Write(ctx, func(r *infrav1.Record) { r.Adopting = nil })
}

// restoreIDs puts the IDs on record back into a status that a move or a restore has dropped. A status that has its
// copy of the record was not dropped: the user may have taken IDs out of it.
func restoreIDs(status *infrav1.HetznerClusterStatus, recorded, inStatus *infrav1.ResourceIDs) {
	if recorded == nil || inStatus != nil || status.Record.OwnerID != "" {
		return
	}
	status.Network.ID = recorded.Network
	for _, id := range recorded.PlacementGroups {
		status.HCloudPlacementGroups = append(status.HCloudPlacementGroups, infrav1.PlacementGroupStatus{ID: id})
	}
	if recorded.LoadBalancer != 0 {
		status.ControlPlaneLoadBalancer = &infrav1.LoadBalancerStatus{ID: recorded.LoadBalancer}
	}
}

// open is resource.Open, and returns the resources that status names. It first gives the cluster its owner ID, for
// which the machines wait. Without such resources, as after a restore, resource.Open treats it as a new cluster.
func open(ctx context.Context, projects access.Projects, s *resource.Scope) (named []namedResource, err error) {
	if s.Project, err = projects.Open(ctx, s.Hetzner); err != nil {
		return nil, err
	}
	if err := s.Project.Require(s.Project.Kinds()...); err != nil {
		return nil, err
	}
	if named, err = namedResources(ctx, s); err != nil {
		return nil, err
	}
	if access.OwnerID(s.Hetzner, s.Record.Record) == "" {
		if err := checkProject(ctx, s, named); err != nil {
			return nil, err
		}
		if len(named) > 0 {
			// A few pages, where each machine would otherwise ask for its own server.
			if err := s.Project.Servers().Search(ctx, hcloud.Query{Selector: labelling.ClusterKey(s.Hetzner.Name)}); err != nil {
				return nil, err
			}
			if err := s.Record.Write(ctx, func(r *infrav1.Record) { r.OwnerID = ownerid.New() }); err != nil {
				return nil, err
			}
			ctrl.LoggerFrom(ctx).Info("Adopting the cluster from CAPH", "ownerID", s.Record.OwnerID)
		}
	}
	return named, resource.Open(ctx, s, projects)
}

// checkProject looks for one resource of the cluster. Through another project's token all look deleted,
// and no earlier token is on record that would tell.
func checkProject(ctx context.Context, s *resource.Scope, named []namedResource) error {
	machines := slices.DeleteFunc(slices.Clone(s.Machines), func(m machineindex.Machine) bool { return m.ServerID == 0 })
	if len(named)+len(machines) == 0 || slices.ContainsFunc(named, func(r namedResource) bool { return r.meta != nil }) {
		return nil
	}
	for _, machine := range machines {
		if server, err := s.Project.Servers().Confirm(ctx, machine.ServerID); server != nil || err != nil {
			return err
		}
	}
	return reconcile.Waitf(infrav1.WrongProjectReason,
		"the token in Secret %q shows none of the resources that CAPH used: use a token of their project, or if they are all gone, %s",
		s.Hetzner.Spec.HetznerSecretRef.Name, resource.NewIDAdvice(s.Hetzner))
}

// namedResource is a resource that CAPH's status names.
type namedResource struct {
	kind hcloud.Kind
	id   int64
	// meta is nil if the project has no such resource.
	meta *hcloud.Meta
	// label is done once the resource has the cluster's labels.
	label reconcile.Step
}

func namedResources(ctx context.Context, s *resource.Scope) (all []namedResource, err error) {
	networks := resource.NewSet(s, s.Project.Networks(), infrav1.ClusterNetworkRole)
	groups := resource.NewSet(s, s.Project.PlacementGroups(), infrav1.MachinePlacementGroupRole)
	lbs := resource.NewSet(s, s.Project.LoadBalancers(), infrav1.ControlPlaneLoadBalancerRole)
	err = addNamed(ctx, &all, networks.Table, s.Hetzner.Status.Network.ID, func(ctx context.Context, network *hcloud.Network) (reconcile.Result, error) {
		// CAPH names its network as the cluster. Any other is one that the user gave CAPH's label.
		if network.Name != s.Hetzner.Name && network.Owner() == "" {
			s.Hetzner.Status.Network.Existing = true
			return reconcile.Result{}, nil
		}
		return networks.EnsureLabels(ctx, network)
	})
	for _, group := range s.Hetzner.Status.HCloudPlacementGroups {
		err = errors.Join(err, addNamed(ctx, &all, groups.Table, group.ID, groups.EnsureLabels))
	}
	// Last, since a new cluster of the same name waits while it has no owner, and would then take the network.
	err = errors.Join(err, addNamed(ctx, &all, lbs.Table, s.Hetzner.Status.LoadBalancerID(), func(ctx context.Context, lb *hcloud.LoadBalancer) (reconcile.Result, error) {
		if s.Hetzner.Spec.ControlPlaneLoadBalancer.Name != "" {
			return adoptBorrowed(ctx, lbs, lb)
		}
		return lbs.EnsureLabels(ctx, lb)
	}))
	return all, err
}

// addNamed adds the resource with an ID to all, unless the ID is zero.
func addNamed[T hcloud.Resource](ctx context.Context, all *[]namedResource, table *hcloud.Table[T], id int64, label func(context.Context, T) (reconcile.Result, error)) error {
	if id == 0 {
		return nil
	}
	item, err := table.Confirm(ctx, id)
	named := namedResource{kind: table.Kind(), id: id, label: func(ctx context.Context) (reconcile.Result, error) { return label(ctx, item) }}
	if none := *new(T); item != none {
		named.meta = item.Info()
	}
	*all = append(*all, named)
	return err
}

// adoptBorrowed puts on record what CAPH added to the user's load balancer, which could otherwise never be
// taken away again.
func adoptBorrowed(ctx context.Context, s resource.Set[*hcloud.LoadBalancer], lb *hcloud.LoadBalancer) (reconcile.Result, error) {
	if lb.User() != "" && resourcesAdopted(s.Hetzner) {
		return reconcile.Result{}, nil
	}
	var hosts infrav1.HetznerBareMetalHostList
	if err := s.Client.List(ctx, &hosts, client.InNamespace(s.Hetzner.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing HetznerBareMetalHosts: %w", err)
	}
	targets := slices.DeleteFunc(loadbalancer.Addresses(lb.Targets), func(ip string) bool {
		return !slices.ContainsFunc(hosts.Items, func(host infrav1.HetznerBareMetalHost) bool {
			left := host.CAPHState()
			return left.HetznerClusterRef == s.Hetzner.Name && (left.IPv4 == ip || left.IPv6 == ip)
		})
	})
	err := s.Record.Update(ctx, func(r *infrav1.Record) {
		r.LoadBalancer.IPTargets = append(r.LoadBalancer.IPTargets, targets...)
		for _, service := range loadbalancer.Services(&s.Hetzner.Spec) {
			r.LoadBalancer.ServicePorts = append(r.LoadBalancer.ServicePorts, service.ListenPort)
		}
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	return s.EditLabels(ctx, lb, hcloud.Labels{infrav1.UsedByLabel: s.Owner.ID})
}

// awaitMachines returns a WaitError until the cluster's machines are adopted. review is what else needs a person.
func awaitMachines(s *resource.Scope, review []string) error {
	for _, member := range s.Machines {
		switch machine, ok := member.Object.(reconcile.Object); {
		case !ok || !machine.GetDeletionTimestamp().IsZero() || !caph.Adopting(machine):
		case conditions.GetReason(machine, infrav1.AdoptedCondition) == infrav1.NeedsReviewReason:
			review = append(review, "see the condition Adopted of machine "+machine.GetName())
		default:
			return reconcile.Waitf(infrav1.WaitingForMachinesReason, "waiting for the machines: the condition Adopted of each says for what")
		}
	}
	if len(review) > 0 {
		return reconcile.Waitf(infrav1.NeedsReviewReason, "all is adopted but what needs a person: %s", strings.Join(review, "; "))
	}
	adoptedEvent.Emit(s.Recorder, s.Hetzner, "Adopted from CAPH, with the owner ID %s", s.Record.OwnerID)
	return nil
}
