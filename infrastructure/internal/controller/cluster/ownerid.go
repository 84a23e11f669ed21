package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/ownerid"
	"github.com/werft-capi/werft/internal/reconcile"
)

// open finds the project and puts the owner ID on record. Nothing is created before that, so a cluster
// without a record has nothing to delete.
func (v *visit) open(ctx context.Context) (err error) {
	deleting := !v.hetzner.DeletionTimestamp.IsZero()
	if v.cluster == nil && !deleting {
		return reconcile.Waitf(infrav1.WaitingForClusterReason, "no Cluster has this HetznerCluster as its infrastructureRef yet")
	}
	if v.project, err = v.Projects.Open(ctx, v.hetzner, hcloud.KindServer); err != nil {
		return err
	}
	ownerID, err := v.chooseOwnerID(ctx)
	if err != nil {
		return err
	}
	found, err := v.project.HasResources(ownerID)
	if err != nil {
		return err
	}
	err = v.book.Write(ctx, func(record *infrav1.Record) {
		record.OwnerID, record.TokenDigest = ownerID, ""
		if found {
			record.TokenDigest = v.project.TokenDigest()
		}
	})
	if err != nil {
		return err
	}
	v.hetzner.Status.OfferedOwnerID = ""
	own, foreign := v.partition(ownerID)
	// Whose the resources are is only beyond doubt if each has the cluster's label. Otherwise all kinds have a say.
	unmarked := func(r resource) bool { return !marked(r.Meta, v.hetzner.Name) }
	if err := v.project.RequireListed(); err != nil && slices.ContainsFunc(slices.Concat(own, foreign), unmarked) {
		return err
	}
	if deleting {
		return nil
	}
	if i := slices.IndexFunc(foreign, func(r resource) bool { return len(own) == 0 || v.inStatus(r) }); i >= 0 {
		return v.sharedID(foreign[i], "delete this cluster, which leaves the other's resources alone, and create it again without the annotations that start with "+infrav1.Prefix)
	}
	return v.recordLabels(ctx)
}

// chooseOwnerID returns the ID on record, the one that the user asks for if it is safe to use, or a new one.
func (v *visit) chooseOwnerID(ctx context.Context) (string, error) {
	switch ownerID := access.OwnerID(v.hetzner, v.book.Record); {
	case ownerID == "":
		return ownerid.New(), v.checkNamesakes(ctx)
	case ownerID == v.book.OwnerID:
		return ownerID, nil
	case v.book.OwnerID != "" && !v.hetzner.DeletionTimestamp.IsZero():
		return v.book.OwnerID, nil // A cluster takes nothing over only to delete it.
	default:
		// The inventory may be minutes old. It is asked first, so that a lasting conflict costs no requests.
		if err := v.checkTakeover(ownerID); err != nil {
			return "", err
		}
		if err := v.project.SearchAll(ctx, ownerID); err != nil {
			return "", err
		}
		return ownerID, v.checkTakeover(ownerID)
	}
}

// checkTakeover stops a cluster that was given an ID which resources already have, unless they are meant for it.
func (v *visit) checkTakeover(ownerID string) error {
	if err := v.project.RequireListed(); err != nil {
		return err
	}
	own, foreign := v.partition(ownerID)
	if len(own) == 0 {
		if len(foreign) > 0 {
			return v.sharedID(foreign[0], v.separateAdvice())
		}
		return nil
	}
	// A generated ID can only have been copied from the resources. Two people can choose the same one.
	confirmed, err := annotation.Bool(v.hetzner, infrav1.TakeOverAnnotation)
	if err != nil || confirmed || ownerid.Generated(ownerID) || ownerID == v.hetzner.Status.OfferedOwnerID || slices.ContainsFunc(own, v.inStatus) {
		return err
	}
	return reconcile.Waitf(infrav1.OwnershipConflictReason,
		"%s %q has the owner ID %s, and may belong to another cluster named %q: if its management cluster is gone, take over its resources with: %s; %s",
		own[0].kind, own[0].Name, ownerID, v.hetzner.Name, kubectl.Annotate(v.hetzner, infrav1.TakeOverAnnotation, "true"), v.separateAdvice()).RetryAfter(v.project.Timing().RecheckInterval)
}

func (v *visit) sharedID(r resource, fix string) error {
	other := "another cluster"
	if name := labelling.OtherCluster(r.Name, r.Labels, v.hetzner.Name); name != "" {
		other = fmt.Sprintf("the cluster %q", name)
	}
	return reconcile.Waitf(infrav1.OwnershipConflictReason, "%s %q belongs to %s, which has the owner ID %s too: %s", r.kind, r.Name, other, r.User(), fix).
		RetryAfter(v.project.Timing().RecheckInterval)
}

func (v *visit) separateAdvice() string { return "to create a separate cluster, " + v.newIDAdvice() }

// newIDAdvice names an ID that no other cluster has, and that is the same in each pass.
func (v *visit) newIDAdvice() string {
	return "run: " + kubectl.Annotate(v.hetzner, infrav1.OwnerIDAnnotation, ownerid.From(string(v.hetzner.UID)))
}

// checkNamesakes stops a new cluster if the project holds resources of a cluster of the same name that
// this management cluster does not know. It may be the same one, rebuilt from Git, and only its user
// can tell.
func (v *visit) checkNamesakes(ctx context.Context) error {
	if err := v.project.RequireListed(); err != nil {
		return err
	}
	name := v.hetzner.Name
	for _, other := range v.resources(func(meta *hcloud.Meta) bool { return marked(meta, name) }) {
		if other.User() != "" {
			if v.foreign(other.Meta) {
				continue
			}
			if holders, err := v.Projects.ClustersWithOwnerID(ctx, other.User()); err != nil {
				return err
			} else if len(holders) > 0 {
				continue
			}
			v.hetzner.Status.OfferedOwnerID, _ = ownerid.Parse(other.User())
			return reconcile.Waitf(infrav1.OwnershipConflictReason,
				"%s %q belongs to another cluster named %q: if its management cluster is gone, take over its resources with: %s; %s",
				other.kind, other.Name, name, kubectl.Annotate(v.hetzner, infrav1.OwnerIDAnnotation, other.User()), v.separateAdvice()).RetryAfter(v.project.Timing().RecheckInterval)
		}
		if other.kind == hcloud.KindLoadBalancer && other.ID != v.loadBalancerID() && !strings.EqualFold(other.Name, v.hetzner.Spec.ControlPlaneLoadBalancer.Name) {
			return reconcile.Waitf(infrav1.OwnershipConflictReason,
				"load balancer %q was made by another provider for a cluster named %q: to use it, set controlPlaneLoadBalancer.name; %s",
				other.Name, name, v.separateAdvice())
		}
	}
	return nil
}

// partition splits the resources that have an owner ID into this cluster's and those of others with the same ID.
// It sets unmarkedAreForeign.
func (v *visit) partition(ownerID string) (own, foreign []resource) {
	all := v.resources(func(meta *hcloud.Meta) bool { return meta.User() == ownerID })
	v.unmarkedAreForeign = false
	// A cluster whose name is too long for a label marks nothing, so its resources only have their names to go
	// by. A server's name tells nothing, and it is taken to be with the others.
	unmarked := slices.DeleteFunc(slices.Clone(all), func(r resource) bool {
		return r.kind == hcloud.KindServer || marked(r.Meta, v.hetzner.Name) || v.foreign(r.Meta)
	})
	v.unmarkedAreForeign = len(unmarked) > 0 && !slices.ContainsFunc(unmarked, func(r resource) bool { return v.inStatus(r) || v.inSpec(r) })
	for _, r := range all {
		if v.foreign(r.Meta) {
			foreign = append(foreign, r)
		} else {
			own = append(own, r)
		}
	}
	return own, foreign
}

// inStatus reports whether a resource is the network or the load balancer that the cluster has been using.
func (v *visit) inStatus(r resource) bool {
	network := v.hetzner.Status.Network
	return (r.kind == hcloud.KindNetwork && r.ID == network.ID && !network.Existing) || (r.kind == hcloud.KindLoadBalancer && r.ID == v.loadBalancerID())
}

// inSpec reports whether a resource has a name that the cluster would give it or look for.
func (v *visit) inSpec(r resource) bool {
	spec, cluster := v.hetzner.Spec, v.hetzner.Name
	name := strings.TrimSuffix(r.Name, suffixOf(r.User()))
	switch r.kind {
	case hcloud.KindNetwork:
		return name == cluster
	case hcloud.KindLoadBalancer:
		return strings.HasPrefix(name, cluster+loadBalancerSuffix) || strings.EqualFold(r.Name, spec.ControlPlaneLoadBalancer.Name)
	case hcloud.KindFirewall:
		return slices.ContainsFunc(spec.HCloudFirewalls, func(f infrav1.FirewallSpec) bool { return name == cluster+"-"+f.Name }) ||
			slices.ContainsFunc(v.hetzner.Status.HCloudFirewalls, func(f infrav1.FirewallStatus) bool { return f.ID == r.ID && !f.Existing })
	default:
		named := func(g infrav1.PlacementGroupSpec) bool {
			return strings.HasPrefix(name+".", v.placementGroupName(g.Name, 1)+".") // Further groups end in .2, .3 and so on.
		}
		return slices.ContainsFunc(spec.HCloudPlacementGroups, named) ||
			slices.ContainsFunc(v.hetzner.Status.HCloudPlacementGroups, func(g infrav1.PlacementGroupStatus) bool { return g.ID == r.ID })
	}
}

// resource is a resource of any kind.
type resource struct {
	*hcloud.Meta
	kind hcloud.Kind
}

// resources returns the resources of all kinds that match.
func (v *visit) resources(match func(*hcloud.Meta) bool) []resource {
	p := v.project
	return slices.Concat(matches(p.LoadBalancers(), match), matches(p.Networks(), match), matches(p.Servers(), match),
		matches(p.Firewalls(), match), matches(p.PlacementGroups(), match))
}

func matches[T hcloud.Resource](table *hcloud.Table[T], match func(*hcloud.Meta) bool) []resource {
	var found []resource
	for _, item := range table.Where(func(item T) bool { return match(item.Info()) }) {
		found = append(found, resource{Meta: item.Info(), kind: table.Kind()})
	}
	return found
}
