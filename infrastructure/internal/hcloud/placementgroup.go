package hcloud

import (
	"context"
	"fmt"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// PlacementGroup keeps its servers on different hosts.
type PlacementGroup struct {
	Meta

	serverIDs []int64
}

func placementGroupOf(g *hcloudgo.PlacementGroup) *PlacementGroup {
	return &PlacementGroup{Meta: Meta{ID: g.ID, Name: g.Name, Labels: g.Labels}, serverIDs: g.Servers}
}

func placementGroupSource(api *hcloudgo.Client) source[*PlacementGroup] {
	return source[*PlacementGroup]{
		kind: KindPlacementGroup,
		list: func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]*PlacementGroup, *hcloudgo.Response, error) {
			items, response, err := api.PlacementGroup.List(ctx, hcloudgo.PlacementGroupListOpts{ListOpts: page, Name: name})
			return convertAll(items, placementGroupOf), response, err
		},
		get: func(ctx context.Context, id int64) (*PlacementGroup, error) {
			item, _, err := api.PlacementGroup.GetByID(ctx, id)
			return convertOne(item, placementGroupOf), err
		},
		relabel: func(ctx context.Context, id int64, labels Labels) error {
			_, _, err := api.PlacementGroup.Update(ctx, &hcloudgo.PlacementGroup{ID: id}, hcloudgo.PlacementGroupUpdateOpts{Labels: labels})
			return err
		},
		remove: func(ctx context.Context, id int64) (*hcloudgo.Action, error) {
			_, err := api.PlacementGroup.Delete(ctx, &hcloudgo.PlacementGroup{ID: id})
			return nil, err
		},
	}
}

// CreatePlacementGroup creates a spread group.
func (p *Project) CreatePlacementGroup(ctx context.Context, meta Meta) error {
	r := request{what: fmt.Sprintf("creating placement group %q", meta.Name), content: fmt.Sprint(meta.Labels)}
	return p.PlacementGroups.create(ctx, meta, r, func(ctx context.Context) (*PlacementGroup, []*hcloudgo.Action, error) {
		result, _, err := p.api.PlacementGroup.Create(ctx, hcloudgo.PlacementGroupCreateOpts{
			Name: meta.Name, Labels: meta.Labels, Type: hcloudgo.PlacementGroupTypeSpread,
		})
		return convertOne(result.PlacementGroup, placementGroupOf), actionsOf(result.Action), err
	})
}
