// Package services shares Services among the members of a mesh, by the Multi-Cluster Services API.
//
// The unit of work is one name in one member. It reads the caches of all members, and writes to that one alone.
package services

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/coredns"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// dnsKey stands for a member's CoreDNS. Every other key names a Service.
var dnsKey = client.ObjectKey{}

// Track starts sharing Services with mgr.
func Track(mgr ctrl.Manager, env runner.Runner, clusters clustercache.ClusterCache) (*clusterset.Tracker[client.ObjectKey], error) {
	return clusterset.Track(mgr, env, clusters, clusterset.Feature[client.ObjectKey]{
		Name:      "services",
		Condition: meshv1.ServicesSharedCondition,
		Cache:     cacheOptions,
		Prepare:   installCRDs,
		Watch:     watch,
		Keys:      keys,
		Reconcile: func(ctx context.Context, pass clusterset.Pass, key client.ObjectKey) error {
			if key == dnsKey {
				return reconcileDNS(ctx, env, pass)
			}
			return reconcileService(ctx, pass, key)
		},
		Clean: clean,
	})
}

func reconcileDNS(ctx context.Context, env runner.Runner, pass clusterset.Pass) error {
	step := coredns.Ensure
	if pass.Mesh.Spec.Services.DNS == meshv1.ClusterSetDNSNone {
		step = coredns.Remove
	}
	outcome := step(ctx, pass.Client)
	if apierrors.IsConflict(outcome) || ctx.Err() != nil {
		return outcome
	}
	// Not from the cache: no later event would make up for a write that a stale copy made look needless.
	member := &meshv1.ClusterMeshMember{}
	if err := env.Client.Get(ctx, client.ObjectKey{Namespace: pass.Mesh.Namespace, Name: pass.Target.Name}, member); err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := env.SaveConditions(ctx, member, map[string]error{meshv1.DNSConfiguredCondition: outcome}); err != nil {
		return fmt.Errorf("saving the condition: %w", err)
	}
	if _, watched := errors.AsType[*reconcile.WaitError](outcome); watched {
		return nil
	}
	return outcome
}
