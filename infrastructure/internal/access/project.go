package access

import (
	"cmp"
	"context"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
)

// Project is a cluster's Hetzner project during one reconcile. It knows which kinds could be relied on when it was
// opened, so that a kind that recovers meanwhile does not vouch for what was read from it before.
type Project struct {
	*hcloud.Project
	unusable map[hcloud.Kind]error
	unlisted error
}

// checkKinds also reads each of the IDs that no list has shown. From then on the inventory follows it, so a
// resource that the inventory lacks is gone.
func checkKinds(ctx context.Context, shared *hcloud.Project, ids map[hcloud.Kind][]int64) *Project {
	p := &Project{Project: shared, unusable: map[hcloud.Kind]error{}}
	for _, kind := range shared.Kinds() {
		err := shared.CheckListed(hcloud.WithPriority(ctx, hcloud.PriorityHigh), kind, ids[kind]...)
		p.unlisted, p.unusable[kind] = cmp.Or(p.unlisted, err), cmp.Or(shared.Ready(kind), err)
	}
	return p
}

// Require returns nil if the inventory of the kinds is complete and up to date. Pass Kinds() before ending a deletion.
func (p *Project) Require(kinds ...hcloud.Kind) (err error) {
	for _, kind := range kinds {
		err = cmp.Or(err, p.unusable[kind])
	}
	return err
}

// RequireListed returns nil if each kind has been listed, even if its reads fail now. It comes before concluding
// that the project has no resource, of whichever kind, with some label.
func (p *Project) RequireListed() error { return p.unlisted }

// HasResources reports whether the project has any resource that the owner made or uses. It returns an error if
// none is known and a kind has never been listed.
func (p *Project) HasResources(ownerID string) (bool, error) {
	if p.Project.HasResources(ownerID) {
		return true, nil
	}
	return false, p.unlisted
}

// knownIDs returns the resources that a cluster's status and record name.
func knownIDs(status *infrav1.HetznerClusterStatus, stored infrav1.Record) map[hcloud.Kind][]int64 {
	ids := map[hcloud.Kind][]int64{hcloud.KindNetwork: {status.Network.ID}, hcloud.KindFirewall: slices.Clone(stored.Firewalls)}
	if lb := status.ControlPlaneLoadBalancer; lb != nil {
		ids[hcloud.KindLoadBalancer] = []int64{lb.ID}
	}
	for _, firewall := range status.HCloudFirewalls {
		ids[hcloud.KindFirewall] = append(ids[hcloud.KindFirewall], firewall.ID)
	}
	for _, group := range status.HCloudPlacementGroups {
		ids[hcloud.KindPlacementGroup] = append(ids[hcloud.KindPlacementGroup], group.ID)
	}
	return ids
}
