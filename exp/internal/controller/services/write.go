package services

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/mcs"
	"github.com/werft-capi/werft/internal/reconcile"
)

// save creates wanted if current is nil. Otherwise wanted is a changed copy of current, and is written unless the two are equal.
func save[T interface {
	comparable
	client.Object
}](ctx context.Context, c client.Client, current, wanted T) error {
	var none T
	if current == none {
		return clusterset.Wrote(ctx, "creating", wanted, c.Create(ctx, wanted))
	}
	if equality.Semantic.DeepEqual(current, wanted) {
		return nil
	}
	return clusterset.Wrote(ctx, "updating", wanted, c.Update(ctx, wanted))
}

func saveStatus(ctx context.Context, c client.Client, obj client.Object) error {
	return clusterset.Wrote(ctx, "updating the status of", obj, c.Status().Update(ctx, obj))
}

// remove deletes obj only as it was seen, since an edit may have made it someone else's.
func remove(ctx context.Context, c client.Client, obj client.Object) error {
	if !obj.GetDeletionTimestamp().IsZero() {
		return nil
	}
	err := c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())})
	return client.IgnoreNotFound(clusterset.Wrote(ctx, "deleting", obj, err))
}

func (im *importer) ownDerived() *corev1.Service {
	if im.derived == nil || !mcs.Ours(im.derived) {
		return nil
	}
	return im.derived
}

func (im *importer) deleteDerived(ctx context.Context) error {
	if im.ownDerived() == nil {
		return nil
	}
	if err := remove(ctx, im.client, im.derived); err != nil {
		return err
	}
	im.derived = nil
	return nil
}

// ensureDerived returns a WaitError if the cluster refuses the Service, or its name is taken.
func (im *importer) ensureDerived(ctx context.Context, spec mcsv1.ServiceImportSpec) error {
	if im.derived != nil && !mcs.Ours(im.derived) {
		return reconcile.Waitf(meshv1.NameTakenReason, "Service %s exists and was made by someone else: delete it", im.derived.Name)
	}
	if im.derived != nil && !mcs.Fits(im.derived, spec) {
		if err := im.deleteDerived(ctx); err != nil {
			return err
		}
	}
	wanted := mcs.Derive(im.key, spec, im.derived)
	var err error
	if im.derived == nil {
		wanted, err = im.createDerived(ctx, wanted)
	} else {
		err = save(ctx, im.client, im.derived, wanted)
	}
	switch {
	case err == nil:
		im.derived = wanted
		return nil
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
	// The API server gives an internal error when it has run out of addresses.
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsInternalError(err):
		return clusterset.Refusal(meshv1.DerivedServiceRefusedReason, fmt.Errorf("the API server refuses %w", err))
	}
	return err
}

// addressRelease waits for the API server to free a deleted Service's address, which it does after announcing the deletion.
var addressRelease = wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond, Factor: 2}

// createDerived first asks for the import's addresses, which clients may hold.
func (im *importer) createDerived(ctx context.Context, service *corev1.Service) (*corev1.Service, error) {
	if asking := service.DeepCopy(); im.imp != nil && mcs.AskFor(asking, im.imp.Spec.IPs) {
		if err := retry.OnError(addressRelease, apierrors.IsInvalid, func() error { return save(ctx, im.client, nil, asking) }); !apierrors.IsInvalid(err) {
			return asking, err
		}
	}
	return service, save(ctx, im.client, nil, service)
}

// ensureSlices writes those that differ, and then deletes the others, except those to keep.
func (im *importer) ensureSlices(ctx context.Context, wanted []*discoveryv1.EndpointSlice, keep func(discoveryv1.EndpointSlice) bool) error {
	surplus := map[string]*discoveryv1.EndpointSlice{}
	for i := range im.slices {
		surplus[im.slices[i].Name] = &im.slices[i]
	}
	var errs []error
	for _, slice := range wanted {
		errs = append(errs, im.ensureSlice(ctx, surplus[slice.Name], slice))
		delete(surplus, slice.Name)
	}
	for _, slice := range surplus {
		if keep == nil || !keep(*slice) {
			errs = append(errs, remove(ctx, im.client, slice))
		}
	}
	return errors.Join(errs...)
}

// ensureSlice sends a copy, because wanted shares memory with the cache of its source, and the reply is decoded into what was sent.
func (im *importer) ensureSlice(ctx context.Context, current, wanted *discoveryv1.EndpointSlice) error {
	if current == nil {
		return save(ctx, im.client, nil, wanted.DeepCopy())
	}
	labels := maps.Clone(current.Labels)
	delete(labels, corev1.IsHeadlessService)
	maps.Copy(labels, wanted.Labels)
	next := *current
	next.Labels, next.Ports, next.Endpoints = labels, wanted.Ports, wanted.Endpoints
	return save(ctx, im.client, current, next.DeepCopy())
}
