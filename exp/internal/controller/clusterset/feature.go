// Package clusterset follows the members of each ClusterMesh for a feature that spans them.
//
// Every member has informers, a queue and workers of its own, so one that does not answer holds up no other.
// They last as long as the member answers: what a cache holds was listed after the last outage.
package clusterset

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Feature keeps something in every member that it computes from all of them. K names a unit of its work.
type Feature[K comparable] struct {
	// Name appears in logs and metrics.
	Name string
	// Condition, on a ClusterMeshMember, says whether the feature has the member in sight and can write to it.
	Condition string
	// Cache gives the transforms and selectors of a member's cache. Only kinds that Watch names can be read.
	Cache func() cache.Options
	// Prepare, if set, installs what Watch needs. It runs for each connection to a member that is not paused.
	Prepare func(context.Context, client.Client) error
	// Watch declares the informers of a connection, before they start.
	Watch func(context.Context, *Link[K]) error
	// Keys returns all the work in a target. It is called whenever the View has changed.
	Keys func(context.Context, Pass) ([]K, error)
	// Reconcile is tried again, with a growing pause, for as long as it fails.
	Reconcile func(context.Context, Pass, K) error
	// Changed, if set, is told of a mesh whose View has changed. It must not block.
	Changed func(mesh client.ObjectKey)
	// Clean removes all that the feature made from a member that leaves. Its workers have stopped by then.
	// To wait for something, it returns a problem with the reason Leaving.
	Clean func(context.Context, client.Client) error
}

// Link is a feature's connection to one member.
type Link[K comparable] struct {
	Member, Mesh client.ObjectKey
	Cache        cache.Cache

	tracker *Tracker[K]
}

// On watches a kind. before is nil for a new object and after for a deleted one.
// What exists at the start is not reported, since Feature.Keys covers it.
func (l *Link[K]) On(ctx context.Context, kind client.Object, changed func(before, after client.Object)) error {
	informer, err := l.Cache.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	object := func(item any) client.Object {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		obj, _ := item.(client.Object)
		return obj
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(item any, initial bool) {
			if !initial {
				changed(nil, object(item))
			}
		},
		UpdateFunc: func(before, after any) { changed(object(before), object(after)) },
		DeleteFunc: func(item any) { changed(object(item), nil) },
	})
	return err
}

// Enqueue asks for work in this member.
func (l *Link[K]) Enqueue(key K) { l.tracker.Enqueue(l.Member, key) }

// EnqueueEverywhere asks for work in every member of the mesh.
func (l *Link[K]) EnqueueEverywhere(key K) {
	for _, member := range l.View().Members {
		l.tracker.Enqueue(client.ObjectKey{Namespace: l.Mesh.Namespace, Name: member.Name}, key)
	}
}

// View returns the mesh as it is now. It is empty once the mesh is gone.
func (l *Link[K]) View() View {
	view, _ := l.tracker.View(l.Mesh)
	return view
}
