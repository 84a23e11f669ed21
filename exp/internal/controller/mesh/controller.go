// Package mesh reconciles a ClusterMesh: it admits Clusters as ClusterMeshMembers, and dismisses them.
//
// It talks neither to Headscale nor to a member, so none of them can hold it up.
package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/apply"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/exp/internal/membership"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshes,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshes/status,verbs=update;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshes/finalizers,verbs=update
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshmembers,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=get;list;watch

// Reconciler reconciles ClusterMeshes.
type Reconciler struct{ frame.Env }

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	meshes := &meshv1.ClusterMeshList{}
	// What one mesh lets go, another of the namespace may be waiting for.
	all := frame.Enqueue(r.Cache, meshes, func(*meshv1.ClusterMesh, client.Object) bool { return true })
	return ctrl.NewControllerManagedBy(mgr).
		For(&meshv1.ClusterMesh{}, frame.IgnoreStatus()).
		Watches(&meshv1.ClusterMeshMember{}, all).
		Watches(&meshv1.HeadscaleAutoApprover{}, all, frame.IgnoreStatus()).
		Watches(&clusterv1.Cluster{}, all, frame.IgnoreStatus()).
		Watches(&meshv1.Headscale{}, frame.EnqueueDependents(r.Cache, meshes), frame.IgnoreStatus()).
		// With two workers, two meshes could admit overlapping ranges at the same moment.
		WithOptions(controller.Options{MaxConcurrentReconciles: 1}).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	m := &meshv1.ClusterMesh{}
	if ok, err := r.Get(ctx, req, m); !ok {
		return ctrl.Result{}, err
	}
	return r.Run(ctx, m, frame.Steps{
		Conditions: []string{meshv1.MembersAdmittedCondition, meshv1.MembersReadyCondition},
		Normal:     func(ctx context.Context) (time.Duration, error) { return 0, r.ensure(ctx, m) },
		Delete:     func(ctx context.Context) error { return r.delete(ctx, m) },
	})
}

func (r *Reconciler) ensure(ctx context.Context, m *meshv1.ClusterMesh) error {
	selector, err := metav1.LabelSelectorAsSelector(&m.Spec.ClusterSelector)
	if err != nil {
		return reconcile.Waitf(meshv1.InvalidSelectorReason, "the members stay as they are until you correct spec.clusterSelector: %s", err)
	}
	clusters, err := r.selected(ctx, m, selector)
	if err != nil {
		return err
	}
	members, refusals, err := r.seat(ctx, m, clusters)
	if err != nil {
		return err
	}
	summary := summarize(m, members, refusals)
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: m.HeadscaleName()}, &meshv1.Headscale{}); err != nil {
		return cmp.Or(client.IgnoreNotFound(err), access.HeadscaleNotFound(m.HeadscaleName()))
	}
	return summary
}

// selected returns the Clusters that should be members, oldest first.
func (r *Reconciler) selected(ctx context.Context, m *meshv1.ClusterMesh, selector labels.Selector) ([]*clusterv1.Cluster, error) {
	clusters, err := frame.List[*clusterv1.Cluster](ctx, r.Cache, &clusterv1.ClusterList{}, m.Namespace)
	clusters = slices.DeleteFunc(clusters, func(c *clusterv1.Cluster) bool {
		return !c.DeletionTimestamp.IsZero() || !selector.Matches(labels.Set(c.Labels))
	})
	slices.SortFunc(clusters, func(a, b *clusterv1.Cluster) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return clusters, err
}

// seat makes these Clusters the mesh's members, as far as they may be. It returns its members, and why others are not.
func (r *Reconciler) seat(ctx context.Context, m *meshv1.ClusterMesh, clusters []*clusterv1.Cluster) ([]*meshv1.ClusterMeshMember, map[string]error, error) {
	all, err := frame.List[*meshv1.ClusterMeshMember](ctx, r.Client, &meshv1.ClusterMeshMemberList{}, m.Namespace)
	if err != nil {
		return nil, nil, err
	}
	members := map[string]*meshv1.ClusterMeshMember{}
	for _, member := range all {
		members[member.Name] = member
		wanted := slices.ContainsFunc(clusters, func(c *clusterv1.Cluster) bool { return c.Name == member.Name })
		if member.Spec.MeshRef.Name == m.Name && !wanted && member.DeletionTimestamp.IsZero() {
			if err := r.Client.Delete(ctx, member); client.IgnoreNotFound(err) != nil {
				return nil, nil, fmt.Errorf("dismissing Cluster %s: %w", member.Name, err)
			}
			member.DeletionTimestamp = new(metav1.NewTime(r.Clock.Now()))
		}
	}

	server := client.ObjectKey{Namespace: m.Namespace, Name: m.HeadscaleName()}
	approvers, err := frame.Dependents[*meshv1.HeadscaleAutoApprover](ctx, r.Client, &meshv1.HeadscaleAutoApproverList{}, server)
	if err != nil {
		return nil, nil, err
	}
	refusals := map[string]error{}
	for _, cluster := range clusters {
		// A member whose ranges were edited into a clash keeps those it was admitted with.
		spec, err := membership.Admit(m, cluster, byName(members))
		if err := cmp.Or(err, membership.AdmitBeside(spec, members[cluster.Name], approvers)); err != nil {
			refusals[cluster.Name] = err
			continue
		}
		if member := members[cluster.Name]; member != nil && !member.DeletionTimestamp.IsZero() {
			continue // It joins again once it has left.
		}
		member := &meshv1.ClusterMeshMember{
			ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: cluster.Name, Labels: frame.InheritedLabels(m)},
			Spec:       spec,
		}
		member.Labels[clusterv1.ClusterNameLabel] = cluster.Name
		if err := apply.Owned(ctx, r.Client, m, member); err != nil {
			if _, explained := errors.AsType[*reconcile.WaitError](err); !explained || reconcile.HasReason(err, meshv1.MovingReason) {
				return nil, nil, err
			}
			refusals[cluster.Name] = err
			continue
		}
		members[cluster.Name] = member
	}
	maps.DeleteFunc(members, func(_ string, member *meshv1.ClusterMeshMember) bool { return member.Spec.MeshRef.Name != m.Name })
	return byName(members), refusals, nil
}

func byName(members map[string]*meshv1.ClusterMeshMember) []*meshv1.ClusterMeshMember {
	return slices.SortedFunc(maps.Values(members), func(a, b *meshv1.ClusterMeshMember) int { return cmp.Compare(a.Name, b.Name) })
}

func (r *Reconciler) delete(ctx context.Context, m *meshv1.ClusterMesh) error {
	members, _, err := r.seat(ctx, m, nil)
	if err != nil || len(members) == 0 {
		return err
	}
	_ = summarize(m, members, nil) // Leaving members are in the list, and count against no condition.
	var names []string
	for _, member := range members {
		names = append(names, member.Name)
	}
	return reconcile.Waitf(meshv1.DeletionBlockedReason, "waiting for %s to leave: status.members says what holds them", frame.Names(names))
}
