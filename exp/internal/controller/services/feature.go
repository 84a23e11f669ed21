// Package services shares Services among the members of a mesh, by the Multi-Cluster Services API.
//
// The unit of work is one name in one member. It reads the caches of all members, and writes to that one alone.
package services

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/coredns"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// EndpointSlices are indexed by the name of their Service, or of their import if they are ours.
const (
	byService = "service"
	byImport  = "import"
)

// dnsKey stands for a member's CoreDNS. Every other key names a Service.
var dnsKey = client.ObjectKey{}

// Feature returns the sharing of Services.
func Feature(r runner.Runner) clusterset.Feature {
	deployed := cache.ByObject{Field: fields.SelectorFromSet(fields.Set{"metadata.namespace": metav1.NamespaceSystem, "metadata.name": coredns.Name})}
	granted := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", coredns.RoleName)}
	return clusterset.Feature{
		Name:      "services",
		Condition: meshv1.ServicesSharedCondition,
		Install:   installCRDs,
		Watches: []clusterset.Watch{
			clusterset.On(&mcsv1.ServiceExport{}, exportChanged),
			clusterset.On(&corev1.Namespace{}, namespaceChanged),
			clusterset.On(&corev1.Node{}, nodeChanged),
			clusterset.On(&corev1.Pod{}, podChanged),
			onEachVersion(&mcsv1.ServiceImport{}, importChanged),
			onEachVersion(&corev1.Service{}, serviceChanged),
			onEachVersion(&discoveryv1.EndpointSlice{}, backendChanged),
			onEachVersion(&appsv1.Deployment{}, dnsChanged),
			onEachVersion(&corev1.ConfigMap{}, dnsChanged),
			onEachVersion(&rbacv1.ClusterRole{}, dnsChanged),
			onEachVersion(&rbacv1.ClusterRoleBinding{}, dnsChanged),
		},
		Indexes: []clustercache.CacheOptionsIndex{sliceIndex(byService, false), sliceIndex(byImport, true)},
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.Deployment{}: deployed, &corev1.ConfigMap{}: deployed, &rbacv1.ClusterRole{}: granted, &rbacv1.ClusterRoleBinding{}: granted,
		},
		Trim:       trim,
		EnqueueAll: enqueueAll,
		Reconcile: func(ctx context.Context, scope clusterset.Scope, key client.ObjectKey) error {
			if key == dnsKey {
				return reconcileDNS(ctx, r, scope)
			}
			return reconcileService(ctx, scope, key)
		},
		Clean: clean,
	}
}

// reconcileDNS asks for no retry while it waits, since all that it waits for is watched.
func reconcileDNS(ctx context.Context, r runner.Runner, scope clusterset.Scope) error {
	step := coredns.Ensure
	if scope.Mesh.Spec.Services.DNS == meshv1.ClusterSetDNSNone {
		step = coredns.Remove
	}
	result, err := step(ctx, scope.Client)
	if reconcile.IsStale(err) || ctx.Err() != nil {
		return err
	}
	// Not from the cache: no later event would make up for a write that a stale copy made look needless.
	member, errSave := reconcile.Get(ctx, r.APIReader, scope.Mesh.Namespace, scope.Target.Name, &meshv1.ClusterMeshMember{})
	if member != nil {
		outcome := err
		for _, work := range result.Pending { // SaveConditions takes errors only.
			outcome = errors.Join(outcome, reconcile.Waitf(work.Reason, "%s", work.Message))
		}
		errSave = r.SaveConditions(ctx, member, map[string]error{meshv1.DNSConfiguredCondition: outcome})
	}
	return errors.Join(runner.Failure(err), errSave)
}
