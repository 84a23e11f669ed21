package services

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/mcs"
	"github.com/werft-capi/werft/internal/reconcile"
)

// importer writes the objects of one name in one member.
type importer struct {
	key     client.ObjectKey
	cluster mcs.Cluster
	client  client.Client
	imported
	// tunnels are those of the other exporters, by cluster ID.
	tunnels map[string]mcs.Tunnels
}

func reconcileService(ctx context.Context, scope clusterset.Scope, key client.ObjectKey) error {
	// A namespace that is being deleted accepts nothing, and takes everything with it.
	namespace, err := reconcile.Get(ctx, scope.Target.Cache, "", key.Namespace, &corev1.Namespace{})
	if namespace == nil || !namespace.DeletionTimestamp.IsZero() {
		return err
	}
	sources, own, err := readSources(ctx, scope, key)
	if err != nil {
		return err
	}
	im := &importer{key: key, cluster: clusterOf(scope.Target), client: scope.Client}
	if im.imported, err = readImported(ctx, scope.Target.Cache, key); err != nil {
		return err
	}
	if im.tunnels, err = readTunnels(ctx, scope, sources.Exports); err != nil {
		return err
	}

	foreign := im.imp != nil && !mcs.Ours(im.imp)
	current := im.imp
	if foreign {
		current = nil
	}
	merged, exported := sources.Resolve(current)
	switch {
	case foreign && !excluded(scope.Mesh, key):
		err = im.serveForeign(ctx)
	case exported:
		err = im.serve(ctx, merged, sources)
	case !slices.ContainsFunc(im.slices, from(sources.Unseen)):
		err = im.withdraw(ctx)
	}
	return errors.Join(err, im.saveExportStatus(ctx, own, merged))
}

func from(clusters []string) func(discoveryv1.EndpointSlice) bool {
	return func(slice discoveryv1.EndpointSlice) bool {
		return slices.Contains(clusters, slice.Labels[mcsv1.LabelSourceCluster])
	}
}

// serve keeps our import. Its endpoints are kept up whatever else fails.
func (im *importer) serve(ctx context.Context, merged mcs.Import, sources mcs.Sources) error {
	merged.Spec.IPFamilies = im.cluster.Supported(merged.Spec.IPFamilies)
	var wanted []*discoveryv1.EndpointSlice
	// kube-proxy would add our endpoints to a stranger's Service of that name.
	if im.derived == nil || mcs.Ours(im.derived) {
		for _, export := range sources.Exports {
			for _, slice := range mcs.Slices(im.key, merged.Spec, export, im.cluster.ID) {
				if export.Cluster.ID != im.cluster.ID {
					im.tunnels[export.Cluster.ID].Restrict(slice)
				}
				wanted = append(wanted, slice)
			}
		}
	}
	return errors.Join(im.ensureImport(ctx, merged), im.ensureSlices(ctx, wanted, from(sources.Unseen)))
}

func (im *importer) ensureImport(ctx context.Context, merged mcs.Import) error {
	var unserved error
	if len(merged.Spec.IPFamilies) == 0 {
		unserved = reconcile.Waitf(string(mcsv1.ServiceImportReasonIPFamilyNotSupported), "this cluster has no pod CIDR in any IP family of the exported Service")
		if err := im.deleteDerived(ctx); err != nil {
			return err
		}
	} else {
		unserved = im.ensureDerived(ctx, merged.Spec)
	}
	if waits, failure := reconcile.Split(unserved); failure != nil || len(waits) > 0 && waits[0].Transient {
		return unserved
	}

	imp := mcs.Render(im.key, merged.Shape, im.ownDerived(), im.imp)
	if im.imp != nil && im.derived == nil && imp.Spec.Type == mcsv1.ClusterSetIP && reconcile.HasReason(unserved, meshv1.DerivedServiceRefusedReason) {
		// They are the only record of what to ask for in the next try.
		imp.Spec.IPs = slices.Clone(im.imp.Spec.IPs)
	}
	if err := save(ctx, im.client, im.imp, imp); err != nil {
		return err
	}
	if status := mcs.ImportStatus(imp, merged, unserved); !equality.Semantic.DeepEqual(imp.Status, status) {
		imp.Status = status
		if err := saveStatus(ctx, im.client, imp); err != nil {
			return err
		}
	}
	if reconcile.HasReason(unserved, string(mcsv1.ServiceImportReasonIPFamilyNotSupported)) {
		return nil
	}
	return unserved // No event tells that a quota was raised or an address freed.
}

// serveForeign gives someone else's import its derived Service. Its author provides the endpoints.
func (im *importer) serveForeign(ctx context.Context) error {
	if err := im.ensureSlices(ctx, nil, nil); err != nil {
		return err
	}
	if im.derived != nil && !mcs.Ours(im.derived) {
		return nil // Another implementation serves it.
	}
	if err := im.ensureDerived(ctx, im.imp.Spec); err != nil {
		return err
	}
	return save(ctx, im.client, im.imp, mcs.Attach(im.imp, im.derived))
}

// withdraw removes all that we have for the name. The import goes first, so that no name resolves to an address without endpoints.
func (im *importer) withdraw(ctx context.Context) error {
	var err error
	switch {
	case im.imp == nil:
	case mcs.Ours(im.imp):
		err = remove(ctx, im.client, im.imp)
	case im.ownDerived() != nil:
		err = save(ctx, im.client, im.imp, mcs.Detach(im.imp))
	}
	if err != nil {
		return err
	}
	return errors.Join(im.ensureSlices(ctx, nil, nil), im.deleteDerived(ctx))
}

func (im *importer) saveExportStatus(ctx context.Context, own memberExport, merged mcs.Import) error {
	if own.object == nil {
		return nil
	}
	status := mcs.ExportStatus(own.object, own.invalid, own.export.Flaws(), merged)
	if equality.Semantic.DeepEqual(own.object.Status, status) {
		return nil
	}
	export := own.object.DeepCopy()
	export.Status = status
	return client.IgnoreNotFound(saveStatus(ctx, im.client, export))
}

func findSlices(ctx context.Context, cache client.Reader, index string, key client.ObjectKey) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := cache.List(ctx, &list, client.InNamespace(key.Namespace), client.MatchingFields{index: key.Name})
	return list.Items, err
}

func clusterOf(member clusterset.Member) mcs.Cluster {
	return mcs.Cluster{ID: member.ID, PodCIDRs: member.PodCIDRs}
}

// imported holds the objects that the target has for one name. Any may be nil.
type imported struct {
	imp     *mcsv1.ServiceImport
	derived *corev1.Service
	slices  []discoveryv1.EndpointSlice
}

func readImported(ctx context.Context, cache client.Reader, key client.ObjectKey) (imported, error) {
	imp, importErr := reconcile.Get(ctx, cache, key.Namespace, key.Name, &mcsv1.ServiceImport{})
	derived, serviceErr := reconcile.Get(ctx, cache, key.Namespace, mcs.DerivedName(key), &corev1.Service{})
	endpointSlices, slicesErr := findSlices(ctx, cache, byImport, key)
	return imported{imp, derived, endpointSlices}, errors.Join(importErr, serviceErr, slicesErr)
}

// memberExport is one member's ServiceExport, and what it amounts to.
type memberExport struct {
	object *mcsv1.ServiceExport
	export mcs.Export
	// invalid is a WaitError that says why it cannot be exported.
	invalid error
}

// readExport leaves the object nil if the member does not export the name.
func readExport(ctx context.Context, mesh *meshv1.ClusterMesh, member clusterset.Member, key client.ObjectKey) (memberExport, error) {
	object, err := reconcile.Get(ctx, member.Cache, key.Namespace, key.Name, &mcsv1.ServiceExport{})
	if object == nil || !object.DeletionTimestamp.IsZero() {
		return memberExport{}, err
	}
	if excluded(mesh, key) {
		return memberExport{object: object, invalid: reconcile.Waitf(meshv1.NamespaceExcludedReason,
			"ClusterMesh %s keeps this namespace out of the set, in spec.services.excludedNamespaces", mesh.Name)}, nil
	}
	service, serviceErr := reconcile.Get(ctx, member.Cache, key.Namespace, key.Name, &corev1.Service{})
	sources, slicesErr := findSlices(ctx, member.Cache, byService, key)
	export, invalid := mcs.NewExport(clusterOf(member), object, service, sources)
	return memberExport{object, export, invalid}, errors.Join(serviceErr, slicesErr)
}

func excluded(mesh *meshv1.ClusterMesh, key client.ObjectKey) bool {
	return slices.Contains(mesh.Spec.Services.ExcludedNamespaces, key.Namespace)
}

// readSources returns what the members export under a name, and the target's own export.
func readSources(ctx context.Context, scope clusterset.Scope, key client.ObjectKey) (sources mcs.Sources, own memberExport, _ error) {
	for _, member := range scope.Members {
		switch {
		case member.Cache != nil:
			o, err := readExport(ctx, scope.Mesh, member, key)
			if err != nil {
				return sources, own, err
			}
			if o.object != nil && o.invalid == nil {
				sources.Exports = append(sources.Exports, o.export)
			}
			if member.ID == scope.Target.ID {
				own = o
			}
		case excluded(scope.Mesh, key): // Whatever it exports here counts for nothing.
		case member.State == clusterset.Lost:
			sources.Lost = append(sources.Lost, member.ID)
		default:
			sources.Unseen = append(sources.Unseen, member.ID)
		}
	}
	return sources, own, nil
}
