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
	"github.com/werft-capi/werft/exp/internal/mcs"
	"github.com/werft-capi/werft/internal/reconcile"
)

// update writes wanted, a changed copy of current, unless the two are equal.
func update(ctx context.Context, c client.Client, current, wanted client.Object) error {
	if equality.Semantic.DeepEqual(current, wanted) {
		return nil
	}
	return c.Update(ctx, wanted)
}

// remove deletes obj only as it was seen, since an edit may have made it someone else's.
func remove(ctx context.Context, c client.Client, obj client.Object) error {
	if !obj.GetDeletionTimestamp().IsZero() {
		return nil
	}
	return client.IgnoreNotFound(c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())}))
}

func (j *job) ownDerived() *corev1.Service {
	if j.derived == nil || !mcs.Ours(j.derived) {
		return nil
	}
	return j.derived
}

func (j *job) deleteDerived(ctx context.Context) error {
	if j.ownDerived() == nil {
		return nil
	}
	if err := remove(ctx, j.client, j.derived); err != nil {
		return fmt.Errorf("deleting the derived Service: %w", err)
	}
	j.derived = nil
	return nil
}

// ensureDerived returns a problem if the cluster will not have the Service.
func (j *job) ensureDerived(ctx context.Context, spec mcsv1.ServiceImportSpec) error {
	if j.derived != nil && !mcs.Ours(j.derived) {
		return reconcile.Waitf(meshv1.NameTakenReason, "Service %s exists and was made by someone else: delete it", j.derived.Name)
	}
	if j.derived != nil && !mcs.Fits(j.derived, spec) {
		if err := j.deleteDerived(ctx); err != nil {
			return err
		}
	}
	wanted := mcs.Derive(j.key, spec, j.derived)
	var err error
	if j.derived == nil {
		wanted, err = j.createDerived(ctx, wanted)
	} else {
		err = update(ctx, j.client, j.derived, wanted)
	}
	switch {
	case err == nil:
		j.derived = wanted
		return nil
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
	// The API server gives an internal error when it has run out of addresses.
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsInternalError(err):
		return reconcile.Waitf(meshv1.DerivedServiceRefusedReason, "the API server refuses Service %s: %v", wanted.Name, err)
	}
	return fmt.Errorf("writing the derived Service: %w", err)
}

// addressRelease waits for the API server to free a deleted Service's address, which it does after announcing the deletion.
var addressRelease = wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond, Factor: 2}

// createDerived first asks for the import's addresses, which clients may hold.
func (j *job) createDerived(ctx context.Context, service *corev1.Service) (*corev1.Service, error) {
	if asking := service.DeepCopy(); j.imp != nil && mcs.AskFor(asking, j.imp.Spec.IPs) {
		if err := retry.OnError(addressRelease, apierrors.IsInvalid, func() error { return j.client.Create(ctx, asking) }); !apierrors.IsInvalid(err) {
			return asking, err
		}
	}
	return service, j.client.Create(ctx, service)
}

// ensureSlices writes those that differ, and then deletes the others, but for those to keep.
func (j *job) ensureSlices(ctx context.Context, wanted []*discoveryv1.EndpointSlice, keep func(discoveryv1.EndpointSlice) bool) error {
	surplus := map[string]*discoveryv1.EndpointSlice{}
	for i := range j.slices {
		surplus[j.slices[i].Name] = &j.slices[i]
	}
	var errs []error
	for _, slice := range wanted {
		errs = append(errs, j.ensureSlice(ctx, surplus[slice.Name], slice))
		delete(surplus, slice.Name)
	}
	for _, slice := range surplus {
		if keep == nil || !keep(*slice) {
			errs = append(errs, remove(ctx, j.client, slice))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("writing EndpointSlices: %w", err)
	}
	return nil
}

// ensureSlice sends a copy, because wanted shares memory with the cache of its source, and the reply is decoded into what was sent.
func (j *job) ensureSlice(ctx context.Context, current, wanted *discoveryv1.EndpointSlice) error {
	if current == nil {
		return j.client.Create(ctx, wanted.DeepCopy())
	}
	labels := maps.Clone(current.Labels)
	delete(labels, corev1.IsHeadlessService)
	maps.Copy(labels, wanted.Labels)
	next := *current
	next.Labels, next.Ports, next.Endpoints = labels, wanted.Ports, wanted.Endpoints
	if equality.Semantic.DeepEqual(current, &next) {
		return nil
	}
	return j.client.Update(ctx, next.DeepCopy())
}
