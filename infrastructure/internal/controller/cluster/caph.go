package cluster

import (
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
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/ownerid"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	adoptedEvent = reconcile.Event{Reason: "Adopted", Action: "Adopt"}
	yieldedEvent = reconcile.Event{Reason: "CAPHInstalled", Action: "Reconcile", Warning: true}
)

// handleCAPH does the pass instead of Reconcile while CAPH is installed, and until what it made for the
// cluster is adopted. Before that, the cluster's resources would look missing and be created again.
func (v *visit) handleCAPH(ctx context.Context) (result ctrl.Result, handled bool, err error) {
	if conflict, err := caph.Provider.FindConflict(ctx, v.Client); err != nil {
		return ctrl.Result{}, true, err
	} else if conflict != "" {
		yieldedEvent.Emit(v.Recorder, v.hetzner, "%s", conflict) // The status is CAPH's to write.
		return ctrl.Result{}, true, nil
	}
	deleting := !v.hetzner.DeletionTimestamp.IsZero()
	abandoned, unreadable := v.abandoned() // remove stops for a value that cannot be read.
	empty := len(v.members) == 0 && !v.namesResources() && record.Of(v.hetzner).Adopting == nil
	if !caph.Adopting(v.hetzner) || (deleting && (abandoned || unreadable != nil || empty)) {
		return ctrl.Result{}, false, nil
	}
	// What is left then is no reason to neglect the load balancer.
	if v.resourcesAdopted() {
		if active, err := v.Active(ctx, v.cluster, v.hetzner); active || err != nil {
			return ctrl.Result{}, err != nil, err
		}
	}
	result, err = v.Adopt(ctx, v.cluster, v.hetzner, nil, pass.Step(func() error {
		v.book = book{record.NewStore(v.Client, v.hetzner, infrav1.HetznerClusterFinalizer)}
		missing, err := v.adopt(ctx)
		switch {
		case err == nil:
			return v.awaitAdoption(missing...)
		case deleting:
			return access.OfferAbandon(v.hetzner, err)
		default:
			return err
		}
	}))
	return result, true, err
}

// resourcesAdopted reports whether the adoption only waits for machines or for a person. A condition without
// a generation has been through CAPH's schema, and is from an earlier adoption.
func (v *visit) resourcesAdopted() bool {
	adopted := conditions.Get(v.hetzner, infrav1.AdoptedCondition)
	return adopted != nil && adopted.ObservedGeneration != 0 &&
		(adopted.Reason == infrav1.WaitingForMachinesReason || adopted.Reason == infrav1.NeedsReviewReason)
}

// followAdoption keeps the condition Adopted up to date once the cluster is reconciled as any other.
func (v *visit) followAdoption() error {
	if !conditions.Has(v.hetzner, infrav1.AdoptedCondition) {
		return nil
	}
	if conditions.IsTrue(v.hetzner, infrav1.AdoptedCondition) {
		return pass.Report(v.hetzner, infrav1.AdoptedCondition, nil)
	}
	return pass.Report(v.hetzner, infrav1.AdoptedCondition, v.awaitAdoption())
}

// heirloom is a resource that CAPH's status names.
type heirloom struct {
	kind hcloud.Kind
	id   int64
	// meta is nil if the project has no such resource.
	meta *hcloud.Meta
	// take returns nil once the resource has the cluster's mark.
	take func() error
}

// adopt marks the resources that CAPH's status names, and tells which of them do not exist.
func (v *visit) adopt(ctx context.Context) (missing []string, err error) {
	v.restoreResourceIDs()
	// These two are saved along with the owner ID, and before the first label.
	if v.book.OwnerID == "" {
		v.book.CreatedByCAPH = true
	}
	if v.namesResources() && !v.resourcesAdopted() {
		v.book.Adopting = &infrav1.ResourceIDs{Network: v.hetzner.Status.Network.ID, PlacementGroups: v.placementGroupIDs(), LoadBalancer: v.loadBalancerID()}
	}
	v.reportFailureDomains()
	if v.cluster != nil && ptr.Deref(v.cluster.Status.Initialization.InfrastructureProvisioned, false) {
		v.hetzner.Status.Initialization.Provisioned = new(true)
	}
	if v.project, err = v.Projects.Open(ctx, v.hetzner); err != nil {
		return nil, err
	}
	if err := v.project.Require(v.project.Kinds()...); err != nil {
		return nil, err
	}
	heirlooms, err := v.heirlooms(ctx)
	if err != nil {
		return nil, err
	}
	if access.OwnerID(v.hetzner, v.book.Record) == "" {
		if err := v.beginAdoption(ctx, heirlooms); err != nil {
			return nil, err
		}
	}
	if err := v.open(ctx); err != nil {
		return nil, err
	}
	// One at a time, so that of two clusters that name the same resources, one gets them all.
	for _, h := range heirlooms {
		switch {
		case h.meta == nil:
			missing = append(missing, fmt.Sprintf("%s %d, which CAPH used, does not exist", h.kind, h.id))
		case h.meta.User() == "" || (h.meta.User() == v.book.OwnerID && !v.foreign(h.meta)):
			if err := h.take(); err != nil {
				return nil, err
			}
		case v.hetzner.DeletionTimestamp.IsZero():
			return nil, reconcile.Waitf(infrav1.OwnershipConflictReason,
				"%s %q, which CAPH used, belongs to the cluster with the owner ID %s: if that is gone, remove its labels that start with %s; otherwise take the ID %d out of this object's status",
				h.kind, h.meta.Name, h.meta.User(), infrav1.Prefix, h.id).RetryAfter(v.project.Timing().RecheckInterval)
		}
	}
	return missing, v.book.Write(ctx, func(record *infrav1.Record) { record.Adopting = nil })
}

// restoreResourceIDs puts the IDs on record back into a status that a move or a restore has dropped. A status
// that has its copy of the record was not dropped: the user may have taken IDs out of it.
func (v *visit) restoreResourceIDs() {
	ids, status := v.book.Adopting, &v.hetzner.Status
	if ids == nil || status.Record.OwnerID != "" || v.namesResources() {
		return
	}
	status.Network.ID = ids.Network
	for _, id := range ids.PlacementGroups {
		status.HCloudPlacementGroups = append(status.HCloudPlacementGroups, infrav1.PlacementGroupStatus{ID: id})
	}
	if ids.LoadBalancer != 0 {
		status.ControlPlaneLoadBalancer = &infrav1.LoadBalancerStatus{ID: ids.LoadBalancer}
	}
}

// beginAdoption gives the cluster its owner ID, for which the machines wait.
func (v *visit) beginAdoption(ctx context.Context, heirlooms []heirloom) error {
	if err := v.proveProject(ctx, heirlooms); err != nil {
		return err
	}
	if len(heirlooms) == 0 {
		return nil // As after a restore without status. open then looks out for namesakes, as for a new cluster.
	}
	// A few pages, where each machine would otherwise ask for its own server.
	if err := v.project.Servers().Search(ctx, hcloud.Query{Selector: labelling.ClusterKey(v.hetzner.Name)}); err != nil {
		return err
	}
	return v.book.Write(ctx, func(record *infrav1.Record) { record.OwnerID = ownerid.New() })
}

// proveProject looks for one resource of the cluster. Through another project's token all look deleted,
// and no earlier token is on record that would tell.
func (v *visit) proveProject(ctx context.Context, heirlooms []heirloom) error {
	if slices.ContainsFunc(heirlooms, func(h heirloom) bool { return h.meta != nil }) {
		return nil
	}
	named := len(heirlooms) > 0
	for _, member := range v.members {
		if member.ServerID == 0 {
			continue
		}
		named = true
		if server, err := v.project.Servers().Confirm(ctx, member.ServerID); server != nil || err != nil {
			return err
		}
	}
	if !named {
		return nil
	}
	return reconcile.Waitf(infrav1.WrongProjectReason,
		"the token in Secret %q shows none of the resources that CAPH used: use a token of their project, or if they are all gone, %s",
		v.hetzner.Spec.HetznerSecretRef.Name, v.newIDAdvice())
}

func (v *visit) heirlooms(ctx context.Context) ([]heirloom, error) {
	p, status := v.project, v.hetzner.Status
	var all []heirloom
	errs := []error{
		inherit(ctx, &all, p.Networks(), status.Network.ID, func(network *hcloud.Network) error {
			// CAPH names its network as the cluster. Any other is one that the user gave CAPH's label.
			if network.Name != v.hetzner.Name && network.Owner() == "" {
				v.hetzner.Status.Network.Existing = true
				return nil
			}
			return ensureLabels(ctx, v, p.Networks(), network)
		}),
	}
	for _, group := range status.HCloudPlacementGroups {
		errs = append(errs, inherit(ctx, &all, p.PlacementGroups(), group.ID, func(group *hcloud.PlacementGroup) error {
			return ensureLabels(ctx, v, p.PlacementGroups(), group)
		}))
	}
	// Last, since a new cluster of the same name waits while it has no owner, and would then take the network.
	errs = append(errs, inherit(ctx, &all, p.LoadBalancers(), v.loadBalancerID(), func(lb *hcloud.LoadBalancer) error {
		if v.broughtLoadBalancer() {
			return v.adoptBorrowed(ctx, lb)
		}
		return ensureLabels(ctx, v, p.LoadBalancers(), lb)
	}))
	return all, errors.Join(errs...)
}

// inherit adds the resource with an ID to all, unless the ID is zero.
func inherit[T hcloud.Resource](ctx context.Context, all *[]heirloom, table *hcloud.Table[T], id int64, take func(T) error) error {
	if id == 0 {
		return nil
	}
	item, err := table.Confirm(ctx, id)
	found := heirloom{kind: table.Kind(), id: id, take: func() error { return take(item) }}
	if none := *new(T); item != none {
		found.meta = item.Info()
	}
	*all = append(*all, found)
	return err
}

// adoptBorrowed puts on record what CAPH added to the user's load balancer, which could otherwise never be
// taken away again.
func (v *visit) adoptBorrowed(ctx context.Context, lb *hcloud.LoadBalancer) error {
	if lb.User() != "" && v.resourcesAdopted() {
		return nil
	}
	services := append(v.extraServices(), hcloud.Service{ListenPort: int(v.hetzner.Spec.APIPort())})
	var hosts infrav1.HetznerBareMetalHostList
	if err := v.Client.List(ctx, &hosts, client.InNamespace(v.hetzner.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing HetznerBareMetalHosts: %w", err)
	}
	targets := slices.DeleteFunc(addresses(lb.Targets), func(ip string) bool {
		return !slices.ContainsFunc(hosts.Items, func(host infrav1.HetznerBareMetalHost) bool {
			left := host.CAPHState()
			return left.HetznerClusterRef == v.hetzner.Name && (left.IPv4 == ip || left.IPv6 == ip)
		})
	})
	if err := v.book.Add(ctx, "Service", listenPorts(services)...); err != nil {
		return err
	}
	if err := v.book.Add(ctx, "Target", targets...); err != nil {
		return err
	}
	return setLabels(ctx, v, v.project.LoadBalancers(), lb, labelling.Merge(lb.Labels, hcloud.Labels{infrav1.UsedByLabel: v.book.OwnerID}, nil))
}

// awaitAdoption lets the cluster's condition speak for its machines too. review is what else needs a person.
func (v *visit) awaitAdoption(review ...string) error {
	for _, member := range v.members {
		switch machine, pending := adoptingMachine(member); {
		case !pending:
		case conditions.GetReason(machine, infrav1.AdoptedCondition) == infrav1.NeedsReviewReason:
			review = append(review, "see the condition Adopted of machine "+machine.GetName())
		default:
			return reconcile.Waitf(infrav1.WaitingForMachinesReason, "waiting for the machines: the condition Adopted of each says for what")
		}
	}
	if len(review) > 0 {
		return reconcile.Waitf(infrav1.NeedsReviewReason, "all is adopted but what needs a person: %s", strings.Join(review, "; "))
	}
	adoptedEvent.Emit(v.Recorder, v.hetzner, "Adopted from CAPH, with the owner ID %s", v.book.OwnerID)
	return nil
}

func adoptingMachine(member machineindex.Machine) (machine reconcile.Object, pending bool) {
	machine, ok := member.Object.(reconcile.Object)
	return machine, ok && machine.GetDeletionTimestamp().IsZero() && caph.Adopting(machine)
}
