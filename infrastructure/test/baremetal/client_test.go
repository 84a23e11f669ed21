package baremetal

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/secretcache"
)

// syncedClient reads from a cache, and returns from a write only once the cache shows it. Tests can then
// count reconciles and poll at will, without the API server becoming the bottleneck. The tests that run a
// manager cover a cache that lags.
type syncedClient struct{ client.Client }

// connect makes api and managerAPI, which share a cache.
func connect(ctx context.Context) error {
	informers, err := cache.New(env.Config, cache.Options{Scheme: env.Scheme})
	if err != nil {
		return err
	}
	go func() { _ = informers.Start(ctx) }() // It fails only if started twice.
	informers.WaitForCacheSync(ctx)
	if managerConfig, err = env.AsManager(ctx, "infrastructure"); err != nil {
		return err
	}
	for config, synced := range map[*rest.Config]*client.Client{env.Config: &api, managerConfig: &managerAPI} {
		cached, err := client.New(config, client.Options{Scheme: env.Scheme, Cache: &client.CacheOptions{Reader: informers}})
		if err != nil {
			return err
		}
		*synced = syncedClient{cached}
	}
	return nil
}

// await passes a write's error on, or waits for the cache to show the write.
func (c syncedClient) await(ctx context.Context, written client.Object, err error) error {
	if err != nil {
		return err
	}
	gvk, err := c.GroupVersionKindFor(written)
	if err != nil {
		return err
	}
	typed, err := c.Scheme().New(gvk)
	if err != nil {
		return err
	}
	views := []client.Object{typed.(client.Object)}
	if _, isSecret := written.(*corev1.Secret); isSecret {
		views = append(views, secretcache.Metadata())
	}
	going := !written.GetDeletionTimestamp().IsZero() && len(written.GetFinalizers()) == 0
	return wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, waitTimeout, true, func(ctx context.Context) (bool, error) {
		for _, view := range views {
			if err := c.Get(ctx, client.ObjectKeyFromObject(written), view); err != nil || going {
				return going && apierrors.IsNotFound(err), client.IgnoreNotFound(err)
			}
			if order, err := resourceversion.CompareResourceVersion(view.GetResourceVersion(), written.GetResourceVersion()); err != nil || order < 0 {
				return false, err
			}
		}
		return true, nil
	})
}

func (c syncedClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.await(ctx, obj, c.Client.Create(ctx, obj, opts...))
}

func (c syncedClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.await(ctx, obj, c.Client.Update(ctx, obj, opts...))
}

func (c syncedClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.await(ctx, obj, c.Client.Patch(ctx, obj, patch, opts...))
}

func (c syncedClient) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	if err := c.Client.Delete(ctx, obj, opts...); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, waitTimeout, true, func(ctx context.Context) (bool, error) {
		seen := obj.DeepCopyObject().(client.Object)
		err := c.Get(ctx, client.ObjectKeyFromObject(obj), seen)
		return err != nil || !seen.GetDeletionTimestamp().IsZero(), client.IgnoreNotFound(err)
	})
}

func (c syncedClient) Status() client.SubResourceWriter { return syncedStatus{c.Client.Status(), c} }

type syncedStatus struct {
	client.SubResourceWriter
	of syncedClient
}

func (s syncedStatus) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.of.await(ctx, obj, s.SubResourceWriter.Patch(ctx, obj, patch, opts...))
}
