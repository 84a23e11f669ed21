package movedetect

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/secretcache"
)

// A read that has missed an object waits this long for the watch to catch up, and checks this often.
const watchTimeout, watchInterval = 30 * time.Second, 10 * time.Millisecond

// collection is the objects of one kind in one namespace.
type collection struct{ kind, namespace string }

// Watch follows the kinds to whose deletion a reconciler reacts.
func (d *Detector) Watch(ctx context.Context, informers cache.Informers) error {
	for kind, obj := range map[string]client.Object{
		"Secret": secretcache.Metadata(), "Cluster": &clusterv1.Cluster{}, "ClusterMeshMember": &meshv1.ClusterMeshMember{},
		"HeadscalePreAuthKey": &meshv1.HeadscalePreAuthKey{}, "HeadscaleAutoApprover": &meshv1.HeadscaleAutoApprover{},
	} {
		informer, err := informers.GetInformer(ctx, obj)
		if err == nil {
			_, err = informer.AddEventHandler(d.handler(kind))
		}
		if err != nil {
			return fmt.Errorf("watching for a move: %w", err)
		}
	}
	return nil
}

func (d *Detector) handler(kind string) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(added any) { d.track(kind, added, false) },
		UpdateFunc: func(old, updated any) {
			before, _ := old.(client.Object)
			after, _ := updated.(client.Object)
			// Only a new mark counts. One that a broken-off move has left shows again at each resync.
			if markedForMove(after) && (!markedForMove(before) || before.GetUID() != after.GetUID()) {
				d.recordDeletion(after.GetNamespace(), d.clock.Now())
			}
			d.track(kind, after, false)
		},
		DeleteFunc: func(deleted any) {
			if tombstone, ok := deleted.(toolscache.DeletedFinalStateUnknown); ok {
				deleted = tombstone.Obj
			}
			d.track(kind, deleted, true)
		},
	}
}

// track updates d.watched with the object of an event.
func (d *Detector) track(kind string, item any, deleted bool) {
	obj, ok := item.(client.Object)
	if !ok {
		return
	}
	// A management cluster has many Secrets, and only ours would be replaced.
	owner := metav1.GetControllerOfNoCopy(obj)
	foreign := kind == "Secret" && (owner == nil || owner.APIVersion != meshv1.GroupVersion.String())
	in := collection{kind, obj.GetNamespace()}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case deleted || foreign || markedForMove(obj):
		if delete(d.watched[in], obj.GetName()); len(d.watched[in]) == 0 {
			delete(d.watched, in)
		}
	case d.watched[in] == nil:
		d.watched[in] = map[string]types.UID{obj.GetName(): obj.GetUID()}
	default:
		d.watched[in][obj.GetName()] = obj.GetUID()
	}
}

func (d *Detector) snapshot(in collection) map[string]types.UID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.watched[in])
}

type objectKey struct{}

// IntoContext names the object that is being reconciled. It turns on the checks of Detector.Client.
func IntoContext(ctx context.Context, obj client.Object) context.Context {
	return context.WithValue(ctx, objectKey{}, obj)
}

// Client wraps a client without a cache. A move can begin in the middle of a reconcile, and a read shows its
// deletions before a watch does. So a read that misses an object waits until the watch shows whether a move deleted
// it, and any read returns a WaitError once a move affects the object in the context.
func (d *Detector) Client(live client.Client) client.Client { return checkedClient{live, d} }

type checkedClient struct {
	client.Client
	detector *Detector
}

func (c checkedClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	in := c.collectionOf(obj, key.Namespace)
	missing := c.detector.snapshot(in)
	maps.DeleteFunc(missing, func(name string, _ types.UID) bool { return name != key.Name })
	err := c.Client.Get(ctx, key, obj, opts...)
	if err == nil {
		deleteFound(missing, obj)
	} else if client.IgnoreNotFound(err) != nil {
		return err
	}
	if moving := c.detector.awaitWatch(ctx, in, missing); moving != nil {
		return moving
	}
	return err
}

func (c checkedClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := new(client.ListOptions).ApplyOptions(opts)
	in := c.collectionOf(list, options.Namespace)
	var missing map[string]types.UID
	if options.LabelSelector == nil && options.FieldSelector == nil && options.Limit == 0 {
		missing = c.detector.snapshot(in)
	}
	if err := c.Client.List(ctx, list, opts...); err != nil {
		return err
	}
	_ = meta.EachListItem(list, func(item runtime.Object) error { // Fails only if the function does.
		deleteFound(missing, item)
		return nil
	})
	return c.detector.awaitWatch(ctx, in, missing)
}

func (c checkedClient) collectionOf(obj runtime.Object, namespace string) collection {
	kind, _ := c.GroupVersionKindFor(obj) // The read fails in the same way.
	return collection{strings.TrimSuffix(kind.Kind, "List"), namespace}
}

// deleteFound takes an object out of missing if a read has found it as the watch shows it.
func deleteFound(missing map[string]types.UID, item runtime.Object) {
	if found, ok := item.(client.Object); ok && missing[found.GetName()] == found.GetUID() && !markedForMove(found) {
		delete(missing, found.GetName())
	}
}

// awaitWatch blocks until the watch no longer shows the missing objects either, and then checks for a move.
func (d *Detector) awaitWatch(ctx context.Context, in collection, missing map[string]types.UID) error {
	reconciled, ok := ctx.Value(objectKey{}).(client.Object)
	if !ok {
		return nil
	}
	for name, uid := range missing {
		caughtUp := func(context.Context) (bool, error) { return d.snapshot(in)[name] != uid, nil }
		if err := wait.PollUntilContextTimeout(ctx, watchInterval, watchTimeout, true, caughtUp); err != nil {
			return fmt.Errorf("waiting for the watch to show why %s %s is gone: %w", in.kind, name, err)
		}
	}
	if d.LastMoveTime(reconciled) != nil {
		return errMovingAway
	}
	return nil
}
