package cluster

import (
	"context"
	"maps"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/cloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
)

// ensureLabels keeps the labels of a resource that the cluster made.
func ensureLabels[T cloud.Resource](ctx context.Context, v *visit, table *cloud.Table[T], item T) error {
	want := labelling.ForCluster(v.hetzner, v.book.OwnerID)
	return setLabels(ctx, v, table, item, labelling.Merge(item.Info().Labels, want, v.book.Added(infrav1.AddedLabel)))
}

// dropMarks takes the labels that tie a resource to the cluster off one that outlives it.
func dropMarks[T cloud.Resource](ctx context.Context, v *visit, table *cloud.Table[T], item T) error {
	marks := []string{infrav1.OwnerLabel, infrav1.UsedByLabel, labelling.ClusterKey(v.hetzner.Name)}
	return setLabels(ctx, v, table, item, labelling.Merge(item.Info().Labels, nil, marks))
}

func setLabels[T cloud.Resource](ctx context.Context, v *visit, table *cloud.Table[T], item T, labels cloud.Labels) error {
	if maps.Equal(labels, item.Info().Labels) {
		return nil
	}
	return v.note(changedEvent, table.SetLabels(ctx, item, labels))
}

// forgetRetiredLabels takes the keys that the user has dropped off the record, once no resource has them.
func (v *visit) forgetRetiredLabels(ctx context.Context) error {
	p, id := v.project, v.book.OwnerID
	return v.book.Keep(ctx, infrav1.AddedLabel, slices.DeleteFunc(v.book.Added(infrav1.AddedLabel), func(key string) bool {
		_, wanted := v.hetzner.Spec.HCloudLabels[key]
		return !wanted && !carries(p.Networks, id, key) && !carries(p.LoadBalancers, id, key) &&
			!carries(p.Firewalls, id, key) && !carries(p.PlacementGroups, id, key)
	}))
}

func carries[T cloud.Resource](table *cloud.Table[T], ownerID, key string) bool {
	return slices.ContainsFunc(table.Owned(ownerID), func(item T) bool {
		_, has := item.Info().Labels[key]
		return has
	})
}
