package services

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/mcs"
	"github.com/werft-capi/werft/internal/reconcile"
)

// job is one pass over one name in one member.
type job struct {
	key     client.ObjectKey
	cluster mcs.Cluster
	client  client.Client
	holdings
	// tunnels are those of the other exporters, by cluster ID.
	tunnels map[string]mcs.Tunnels
}

func reconcileService(ctx context.Context, pass clusterset.Pass, key client.ObjectKey) error {
	// A namespace that is being deleted accepts nothing, and takes everything with it.
	namespace, err := find[corev1.Namespace](ctx, pass.Target.Cache, client.ObjectKey{Name: key.Namespace})
	if namespace == nil || !namespace.DeletionTimestamp.IsZero() {
		return err
	}
	sources, own, err := readSources(ctx, pass, key)
	if err != nil {
		return err
	}
	j := &job{key: key, cluster: clusterOf(pass.Target), client: pass.Client}
	if j.holdings, err = readHoldings(ctx, pass.Target.Cache, key); err != nil {
		return err
	}
	if j.tunnels, err = readTunnels(ctx, pass, sources.Exports); err != nil {
		return err
	}

	foreign := j.imp != nil && !mcs.Ours(j.imp)
	current := j.imp
	if foreign {
		current = nil
	}
	merged, exported := sources.Resolve(current)
	switch {
	case foreign && !excluded(pass.Mesh, key):
		err = j.serveForeign(ctx)
	case exported:
		err = j.serve(ctx, merged, sources)
	case !slices.ContainsFunc(j.slices, from(sources.Unseen)):
		err = j.withdraw(ctx)
	}
	return errors.Join(err, j.reportOn(ctx, own, merged))
}

func from(clusters []string) func(discoveryv1.EndpointSlice) bool {
	return func(slice discoveryv1.EndpointSlice) bool {
		return slices.Contains(clusters, slice.Labels[mcsv1.LabelSourceCluster])
	}
}

// serve keeps our import. Its endpoints are kept up whatever else fails.
func (j *job) serve(ctx context.Context, merged mcs.Import, sources mcs.Sources) error {
	merged.Spec.IPFamilies = j.cluster.Supported(merged.Spec.IPFamilies)
	var wanted []*discoveryv1.EndpointSlice
	// kube-proxy would add our endpoints to a stranger's Service of that name.
	if j.derived == nil || mcs.Ours(j.derived) {
		for _, export := range sources.Exports {
			for _, slice := range mcs.Slices(j.key, merged.Spec, export, j.cluster.ID) {
				if export.Cluster.ID != j.cluster.ID {
					j.tunnels[export.Cluster.ID].Restrict(slice)
				}
				wanted = append(wanted, slice)
			}
		}
	}
	return errors.Join(j.ensureImport(ctx, merged), j.ensureSlices(ctx, wanted, from(sources.Unseen)))
}

func (j *job) ensureImport(ctx context.Context, merged mcs.Import) error {
	var unserved error
	if len(merged.Spec.IPFamilies) == 0 {
		unserved = reconcile.Waitf(string(mcsv1.ServiceImportReasonIPFamilyNotSupported), "this cluster has no pod CIDR in any IP family of the exported Service")
		if err := j.deleteDerived(ctx); err != nil {
			return err
		}
	} else {
		unserved = j.ensureDerived(ctx, merged.Spec)
	}
	if _, ok := errors.AsType[*reconcile.WaitError](unserved); unserved != nil && !ok {
		return unserved
	}

	imp := mcs.Render(j.key, merged.Shape, j.ownDerived(), j.imp)
	if j.imp != nil && j.derived == nil && imp.Spec.Type == mcsv1.ClusterSetIP && reconcile.HasReason(unserved, meshv1.DerivedServiceRefusedReason) {
		// They are the only record of what to ask for in the next try.
		imp.Spec.IPs = slices.Clone(j.imp.Spec.IPs)
	}
	if j.imp == nil {
		if err := j.client.Create(ctx, imp); err != nil {
			return fmt.Errorf("creating the ServiceImport: %w", err)
		}
	} else if err := update(ctx, j.client, j.imp, imp); err != nil {
		return fmt.Errorf("updating the ServiceImport: %w", err)
	}
	if status := mcs.ImportStatus(imp, merged, unserved); !equality.Semantic.DeepEqual(imp.Status, status) {
		imp.Status = status
		if err := j.client.Status().Update(ctx, imp); err != nil {
			return fmt.Errorf("saving the ServiceImport's status: %w", err)
		}
	}
	if reconcile.HasReason(unserved, string(mcsv1.ServiceImportReasonIPFamilyNotSupported)) {
		return nil
	}
	return unserved // No event tells that a quota was raised or an address freed.
}

// serveForeign gives someone else's import its derived Service. Its endpoints are its author's business.
func (j *job) serveForeign(ctx context.Context) error {
	if err := j.ensureSlices(ctx, nil, nil); err != nil {
		return err
	}
	if j.derived != nil && !mcs.Ours(j.derived) {
		return nil // Another implementation serves it.
	}
	if err := j.ensureDerived(ctx, j.imp.Spec); err != nil {
		return err
	}
	return update(ctx, j.client, j.imp, mcs.Attach(j.imp, j.derived))
}

// withdraw removes all that we have for the name. The import goes first, so that no name resolves to an address without endpoints.
func (j *job) withdraw(ctx context.Context) error {
	var err error
	switch {
	case j.imp == nil:
	case mcs.Ours(j.imp):
		err = remove(ctx, j.client, j.imp)
	case j.ownDerived() != nil:
		err = update(ctx, j.client, j.imp, mcs.Detach(j.imp))
	}
	if err != nil {
		return fmt.Errorf("withdrawing the ServiceImport: %w", err)
	}
	return errors.Join(j.ensureSlices(ctx, nil, nil), j.deleteDerived(ctx))
}

func (j *job) reportOn(ctx context.Context, own offer, merged mcs.Import) error {
	if own.object == nil {
		return nil
	}
	status := mcs.ExportStatus(own.object, own.invalid, own.export.Flaws(), merged)
	if equality.Semantic.DeepEqual(own.object.Status, status) {
		return nil
	}
	export := own.object.DeepCopy()
	export.Status = status
	if err := j.client.Status().Update(ctx, export); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("saving the ServiceExport's status: %w", err)
	}
	return nil
}
