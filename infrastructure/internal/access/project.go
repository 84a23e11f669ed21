package access

import (
	"cmp"
	"context"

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

// KnownIDs returns the resources of one kind that a cluster's status and record name.
type KnownIDs func(*infrav1.HetznerCluster, infrav1.Record) []int64

// checkKinds also reads each of the known IDs that no list has shown. From then on the inventory follows it, so a
// resource that the inventory lacks is gone.
func checkKinds(ctx context.Context, shared *hcloud.Project, known map[hcloud.Kind]KnownIDs, cluster *infrav1.HetznerCluster, stored infrav1.Record) *Project {
	p := &Project{Project: shared, unusable: map[hcloud.Kind]error{}}
	for _, kind := range shared.Kinds() {
		var ids []int64
		if known[kind] != nil {
			ids = known[kind](cluster, stored)
		}
		err := shared.CheckListed(hcloud.WithPriority(ctx, hcloud.PriorityHigh), kind, ids...)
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
