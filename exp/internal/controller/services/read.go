package services

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/mcs"
	"github.com/werft-capi/werft/internal/reconcile"
)

// find returns nil if there is no such object.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, from client.Reader, key client.ObjectKey) (P, error) {
	obj := P(new(T))
	if err := from.Get(ctx, key, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

func findSlices(ctx context.Context, cache client.Reader, index string, key client.ObjectKey) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := cache.List(ctx, &list, client.InNamespace(key.Namespace), client.MatchingFields{index: key.Name})
	return list.Items, err
}

func clusterOf(member clusterset.Member) mcs.Cluster {
	return mcs.Cluster{ID: member.ID, PodCIDRs: member.PodCIDRs}
}

// holdings are the objects that the target has for one name. Any may be nil.
type holdings struct {
	imp     *mcsv1.ServiceImport
	derived *corev1.Service
	slices  []discoveryv1.EndpointSlice
}

func readHoldings(ctx context.Context, cache client.Reader, key client.ObjectKey) (holdings, error) {
	imp, importErr := find[mcsv1.ServiceImport](ctx, cache, key)
	derived, serviceErr := find[corev1.Service](ctx, cache, client.ObjectKey{Namespace: key.Namespace, Name: mcs.DerivedName(key)})
	imported, slicesErr := findSlices(ctx, cache, byImport, key)
	return holdings{imp, derived, imported}, errors.Join(importErr, serviceErr, slicesErr)
}

// offer is one member's ServiceExport, and what it amounts to.
type offer struct {
	object *mcsv1.ServiceExport
	export mcs.Export
	// invalid is a hold.
	invalid error
}

// readOffer leaves the object nil if the member does not export the name.
func readOffer(ctx context.Context, mesh *meshv1.ClusterMesh, member clusterset.Member, key client.ObjectKey) (offer, error) {
	object, err := find[mcsv1.ServiceExport](ctx, member.Cache, key)
	if object == nil || !object.DeletionTimestamp.IsZero() {
		return offer{}, err
	}
	if excluded(mesh, key) {
		return offer{object: object, invalid: reconcile.Waitf(meshv1.NamespaceExcludedReason,
			"ClusterMesh %s keeps this namespace out of the set, in spec.services.excludedNamespaces", mesh.Name)}, nil
	}
	service, serviceErr := find[corev1.Service](ctx, member.Cache, key)
	sources, slicesErr := findSlices(ctx, member.Cache, byService, key)
	export, invalid := mcs.NewExport(clusterOf(member), object, service, sources)
	return offer{object, export, invalid}, errors.Join(serviceErr, slicesErr)
}

func excluded(mesh *meshv1.ClusterMesh, key client.ObjectKey) bool {
	return slices.Contains(mesh.Spec.Services.ExcludedNamespaces, key.Namespace)
}

// readSources also returns the target's own offer.
func readSources(ctx context.Context, pass clusterset.Pass, key client.ObjectKey) (sources mcs.Sources, own offer, _ error) {
	for _, member := range pass.Members {
		switch {
		case member.Cache != nil:
			o, err := readOffer(ctx, pass.Mesh, member, key)
			if err != nil {
				return sources, own, err
			}
			if o.object != nil && o.invalid == nil {
				sources.Exports = append(sources.Exports, o.export)
			}
			if member.ID == pass.Target.ID {
				own = o
			}
		case excluded(pass.Mesh, key): // Whatever it exports here counts for nothing.
		case member.Sight == clusterset.Lost:
			sources.Lost = append(sources.Lost, member.ID)
		default:
			sources.Unseen = append(sources.Unseen, member.ID)
		}
	}
	return sources, own, nil
}
