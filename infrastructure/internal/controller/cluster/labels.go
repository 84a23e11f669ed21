package cluster

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/migration"
	"github.com/werft-capi/werft/internal/reconcile"
)

// recordLabels puts the keys of the user's labels on record, so that they can be removed again.
func (v *visit) recordLabels(ctx context.Context) error {
	labels := v.hetzner.Spec.HCloudLabels
	err := v.book.Add(ctx, "Label", labelling.UserKeys(labels)...)
	if apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return reconcile.Waitf(infrav1.InvalidConfigurationReason, "the keys of the %d hcloudLabels do not fit into an annotation: remove most of them", len(labels))
	}
	return err
}

// ensureLabels keeps the labels of a resource that the cluster made.
func ensureLabels[T hcloud.Resource](ctx context.Context, v *visit, table *hcloud.Table[T], item T) error {
	want := labelling.ForCluster(v.hetzner, v.book.OwnerID, roles[table.Kind()])
	return setLabels(ctx, v, table, item, labelling.Merge(item.Info().Labels, want, v.book.Added("Label")))
}

// dropMarks takes the labels that tie a resource to the cluster off one that outlives it.
func dropMarks[T hcloud.Resource](ctx context.Context, v *visit, table *hcloud.Table[T], item T) error {
	marks := []string{infrav1.OwnerLabel, infrav1.RoleLabel, infrav1.UsedByLabel, infrav1.ProtectedLabel, labelling.ClusterKey(v.hetzner.Name)}
	return setLabels(ctx, v, table, item, labelling.Merge(item.Info().Labels, nil, marks))
}

func setLabels[T hcloud.Resource](ctx context.Context, v *visit, table *hcloud.Table[T], item T, labels hcloud.Labels) error {
	if migration.SameLabels(item.Info().Labels, labels) {
		return nil
	}
	return v.note(changedEvent, pass.Outcome(table.SetLabels(ctx, item, labels)))
}

// forgetRetiredLabels takes the keys that the user has dropped off the record, once no resource has them.
func (v *visit) forgetRetiredLabels(ctx context.Context) error {
	p := v.project
	if p.RequireListed() != nil {
		return nil // A resource of the kind that has not been listed may still have a key.
	}
	return v.book.Keep(ctx, "Label", slices.DeleteFunc(v.book.Added("Label"), func(key string) bool {
		_, wanted := v.hetzner.Spec.HCloudLabels[key]
		return !wanted && !carries(v, p.Networks(), key) && !carries(v, p.LoadBalancers(), key) &&
			!carries(v, p.Firewalls(), key) && !carries(v, p.PlacementGroups(), key)
	}))
}

func carries[T hcloud.Resource](v *visit, table *hcloud.Table[T], key string) bool {
	return slices.ContainsFunc(ours(v, table), func(item T) bool {
		_, has := item.Info().Labels[key]
		return has
	})
}
