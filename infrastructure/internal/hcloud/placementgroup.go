package hcloud

import (
	"context"
	"fmt"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/werft-capi/werft/internal/reconcile"
)

// PlacementGroup keeps its servers on different hosts.
type PlacementGroup struct {
	Meta

	serverIDs []int64
}

func placementGroupOf(g *hcloudgo.PlacementGroup) *PlacementGroup {
	return &PlacementGroup{Meta: Meta{ID: g.ID, Name: g.Name, Labels: g.Labels}, serverIDs: g.Servers}
}

// KindPlacementGroup is the kind of a PlacementGroup.
const KindPlacementGroup Kind = "placement group"

// PlacementGroups returns the inventory of placement groups.
func (p *Project) PlacementGroups() *Table[*PlacementGroup] {
	return tableOf[*PlacementGroup](p, KindPlacementGroup)
}

func placementGroupSource(api *hcloudgo.Client) source[*PlacementGroup] {
	s := newSource(KindPlacementGroup, &api.PlacementGroup, placementGroupOf,
		func(id int64) *hcloudgo.PlacementGroup { return &hcloudgo.PlacementGroup{ID: id} },
		func(page hcloudgo.ListOpts, name string) hcloudgo.PlacementGroupListOpts {
			return hcloudgo.PlacementGroupListOpts{ListOpts: page, Name: name}
		},
		func(labels Labels) hcloudgo.PlacementGroupUpdateOpts {
			return hcloudgo.PlacementGroupUpdateOpts{Labels: labels}
		})
	s.created = asReplied
	return s
}

// CreatePlacementGroup creates a spread group.
func (p *Project) CreatePlacementGroup(ctx context.Context, meta Meta) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("creating placement group %q", meta.Name), content: fmt.Sprint(meta.Labels)}
	return p.PlacementGroups().create(ctx, meta, r, func() (*PlacementGroup, []*hcloudgo.Action, error) {
		result, _, err := p.api.PlacementGroup.Create(ctx, hcloudgo.PlacementGroupCreateOpts{
			Name: meta.Name, Labels: meta.Labels, Type: hcloudgo.PlacementGroupTypeSpread,
		})
		return convertOne(result.PlacementGroup, placementGroupOf), actionsOf(result.Action), err
	})
}
