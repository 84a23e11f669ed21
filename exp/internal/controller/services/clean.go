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
	"github.com/werft-capi/werft/exp/internal/coredns"
	"github.com/werft-capi/werft/exp/internal/mcs"
	"github.com/werft-capi/werft/internal/reconcile"
)

// clean removes the imports at once, since their endpoints are out of reach. Then it undoes the installation in
// reverse: the Corefile, the permission, the CRDs.
func clean(ctx context.Context, c client.Client) error {
	if err := errors.Join(resetExports(ctx, c), removeImports(ctx, c)); err != nil {
		return err
	}
	if err := coredns.Remove(ctx, c); reconcile.HasReason(err, meshv1.CoreDNSRollingOutReason) {
		return reconcile.Waitf(meshv1.LeavingReason, "%v. To give up on that, remove this object's finalizer", err)
	} else if err != nil {
		return err
	}
	if served, err := coredns.Serves(ctx, c); served || err != nil {
		return err // The user added the zone, and CoreDNS would not start without the CRD.
	}
	return removeCRDs(ctx, c)
}

// resetExports takes back the conditions, which nobody will keep true.
func resetExports(ctx context.Context, c client.Client) error {
	var exports mcsv1.ServiceExportList
	if err := ignoreUnserved(c.List(ctx, &exports)); err != nil {
		return fmt.Errorf("listing ServiceExports: %w", err)
	}
	for i := range exports.Items {
		export := &exports.Items[i]
		if !mcs.ResetExport(&export.Status) {
			continue
		}
		if err := c.Status().Update(ctx, export); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("resetting ServiceExport %s: %w", client.ObjectKeyFromObject(export), err)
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
		derived, err := find[corev1.Service](ctx, c, client.ObjectKey{Namespace: key.Namespace, Name: mcs.DerivedName(key)})
		if derived != nil && mcs.Ours(derived) {
			err = update(ctx, c, imp, mcs.Detach(imp))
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
	done := sets.New[string]()
	return meta.EachListItem(list, func(item runtime.Object) error {
		obj, ok := item.(client.Object)
		if !ok || done.Has(obj.GetNamespace()) {
			return nil
		}
		done.Insert(obj.GetNamespace())
		if err := c.DeleteAllOf(ctx, kind, client.InNamespace(obj.GetNamespace()), ours); err != nil {
			return fmt.Errorf("deleting what was imported into namespace %s: %w", obj.GetNamespace(), err)
		}
		return nil
	})
}
