package services

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/coredns"
	"github.com/werft-capi/werft/exp/internal/mcs"
	"github.com/werft-capi/werft/internal/reconcile"
)

// clean removes the imports at once, since their endpoints are out of reach. Then it undoes the installation in
// reverse: the Corefile, the permission, the CRDs.
func clean(ctx context.Context, c client.Client) (reconcile.Result, error) {
	if err := errors.Join(resetExports(ctx, c), removeImports(ctx, c)); err != nil {
		return reconcile.Result{}, err
	}
	if result, err := coredns.Remove(ctx, c); err != nil {
		return reconcile.Result{}, err
	} else if !result.Done() {
		return reconcile.InProgress(meshv1.LeavingReason, result.Pending[0].Message+". To give up on that, remove this object's finalizer", 0), nil
	}
	if served, err := coredns.Serves(ctx, c); served || err != nil {
		return reconcile.Result{}, err // The user added the zone, and CoreDNS would not start without the CRD.
	}
	return reconcile.Result{}, removeCRDs(ctx, c)
}

// resetExports removes our conditions, since nobody will update them.
func resetExports(ctx context.Context, c client.Client) error {
	var exports mcsv1.ServiceExportList
	if err := ignoreUnserved(c.List(ctx, &exports)); err != nil {
		return fmt.Errorf("listing ServiceExports: %w", err)
	}
	for i := range exports.Items {
		export := &exports.Items[i]
		if mcs.ResetExport(&export.Status) {
			if err := saveStatus(ctx, c, export); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

func removeImports(ctx context.Context, c client.Client) error {
	if err := detachForeign(ctx, c); err != nil {
		return err
	}
	return errors.Join(
		removeOurs(ctx, c, &mcsv1.ServiceImport{}, &mcsv1.ServiceImportList{}),
		removeOurs(ctx, c, &discoveryv1.EndpointSlice{}, &discoveryv1.EndpointSliceList{}),
		removeOurs(ctx, c, &corev1.Service{}, &corev1.ServiceList{}),
	)
}

func detachForeign(ctx context.Context, c client.Client) error {
	var imports mcsv1.ServiceImportList
	if err := ignoreUnserved(c.List(ctx, &imports)); err != nil {
		return fmt.Errorf("listing ServiceImports: %w", err)
	}
	for i := range imports.Items {
		imp := &imports.Items[i]
		if mcs.Ours(imp) {
			continue
		}
		key := client.ObjectKeyFromObject(imp)
		derived, err := reconcile.Get(ctx, c, key.Namespace, mcs.DerivedName(key), &corev1.Service{})
		if derived != nil && mcs.Ours(derived) {
			err = save(ctx, c, imp, mcs.Detach(imp))
		}
		if err != nil {
			return fmt.Errorf("releasing ServiceImport %s: %w", key, err)
		}
	}
	return nil
}

// removeOurs takes one request for each namespace.
func removeOurs(ctx context.Context, c client.Client, kind client.Object, list client.ObjectList) error {
	ours := client.MatchingLabels{mcs.ImportedLabel: "true"}
	if err := ignoreUnserved(c.List(ctx, list, ours)); err != nil {
		return fmt.Errorf("listing what was imported: %w", err)
	}
	namespaces := sets.New[string]()
	return meta.EachListItem(list, func(item runtime.Object) error {
		obj, ok := item.(client.Object)
		if !ok || namespaces.Has(obj.GetNamespace()) {
			return nil
		}
		namespaces.Insert(obj.GetNamespace())
		kind.SetNamespace(obj.GetNamespace())
		return clusterset.Wrote(ctx, "deleting each imported", kind, c.DeleteAllOf(ctx, kind, client.InNamespace(obj.GetNamespace()), ours))
	})
}
