package clusterset

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Tracker runs a Feature in the members of all meshes.
type Tracker[K comparable] struct {
	feature  Feature[K]
	env      runner.Runner
	clusters clustercache.ClusterCache

	// seating is held from reading a mesh's members until those that are gone have stopped.
	seating sync.Mutex
	closed  bool

	// mu guards views, seats and all that a seat holds.
	mu    sync.RWMutex
	views map[client.ObjectKey]View
	seats map[client.ObjectKey]*seat[K]
}

// Track starts a feature with mgr.
func Track[K comparable](mgr ctrl.Manager, env runner.Runner, clusters clustercache.ClusterCache, feature Feature[K]) (*Tracker[K], error) {
	t := &Tracker[K]{
		feature: feature, env: env, clusters: clusters,
		views: map[client.ObjectKey]View{}, seats: map[client.ObjectKey]*seat[K]{},
	}
	if err := mgr.Add(manager.RunnableFunc(t.closeWith)); err != nil {
		return nil, err
	}
	meshOfMember := func(_ context.Context, obj client.Object) []ctrl.Request {
		member, _ := obj.(*meshv1.ClusterMeshMember)
		return []ctrl.Request{{NamespacedName: meshOf(member)}}
	}
	meshOfCluster := func(ctx context.Context, cluster client.Object) []ctrl.Request {
		member := &meshv1.ClusterMeshMember{}
		if env.Cache.Get(ctx, client.ObjectKeyFromObject(cluster), member) != nil {
			return nil
		}
		return meshOfMember(ctx, member)
	}
	termsChanged := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{},
		predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			return !slices.Equal(e.ObjectOld.GetFinalizers(), e.ObjectNew.GetFinalizers())
		}})
	return t, ctrl.NewControllerManagedBy(mgr).
		Named(feature.Name+"-members").
		For(&meshv1.ClusterMesh{}, builder.WithPredicates(runner.IgnoreStatus)).
		Watches(&meshv1.ClusterMeshMember{}, handler.EnqueueRequestsFromMapFunc(meshOfMember), builder.WithPredicates(termsChanged)).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(meshOfCluster), builder.WithPredicates(runner.IgnoreStatus)).
		Complete(ctrlreconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{}, t.reseat(ctx, req.NamespacedName)
		}))
}

// View returns a mesh as it is now, unless this manager does not follow it.
func (t *Tracker[K]) View(mesh client.ObjectKey) (View, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	view, ok := t.views[mesh]
	return view, ok
}

// Enqueue asks for work in a member. One that is out of sight catches up when it returns.
func (t *Tracker[K]) Enqueue(member client.ObjectKey, key K) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s := t.seats[member]; s != nil && s.queue != nil {
		s.queue.Add(task[K]{key: key})
	}
}

// Leave cleans the cluster of a member that is being deleted.
func (t *Tracker[K]) Leave(ctx context.Context, member *meshv1.ClusterMeshMember, remote client.Client) (reconcile.Result, error) {
	if err := t.reseat(ctx, meshOf(member)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, t.feature.Clean(ctx, remote)
}

func meshOf(member *meshv1.ClusterMeshMember) client.ObjectKey {
	return client.ObjectKey{Namespace: member.Namespace, Name: member.Spec.MeshRef.Name}
}

// reseat follows exactly the members that a mesh has. When it returns, nothing writes to one that has left.
func (t *Tracker[K]) reseat(ctx context.Context, key client.ObjectKey) error {
	t.seating.Lock()
	defer t.seating.Unlock()
	if t.closed {
		return nil
	}
	mesh, admitted, err := t.read(ctx, key)
	if err != nil {
		return fmt.Errorf("reading the members of ClusterMesh %s: %w", key.Name, err)
	}
	for _, s := range t.swap(key, mesh, admitted) {
		s.stop()
	}
	return nil
}

// read goes past the cache, which could bring back a member that Leave has just cleaned.
func (t *Tracker[K]) read(ctx context.Context, key client.ObjectKey) (*meshv1.ClusterMesh, map[client.ObjectKey]terms, error) {
	mesh := &meshv1.ClusterMesh{}
	if err := t.env.Client.Get(ctx, key, mesh); err != nil || !t.env.InShard(mesh) {
		return nil, nil, client.IgnoreNotFound(err)
	}
	members, err := reconcile.List[*meshv1.ClusterMeshMember](ctx, t.env.Client, &meshv1.ClusterMeshMemberList{}, client.InNamespace(key.Namespace))
	if err != nil {
		return nil, nil, err
	}
	admitted := map[client.ObjectKey]terms{}
	for _, member := range members {
		if meshOf(member) != key || !member.DeletionTimestamp.IsZero() {
			continue
		}
		cluster := &clusterv1.Cluster{}
		err := t.env.Cache.Get(ctx, client.ObjectKeyFromObject(member), cluster)
		if client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
		admitted[client.ObjectKeyFromObject(member)] = terms{
			uid: member.UID, labels: cluster.Labels, podCIDRs: agentconfig.Prefixes(member.Spec.PodCIDRs),
			// A move may take the Cluster away first. Without the finalizer, nobody would clean up what is written.
			paused: err != nil || annotations.IsPaused(cluster, member) || !controllerutil.ContainsFinalizer(member, meshv1.Finalizer),
		}
	}
	return mesh, admitted, nil
}

// swap replaces a mesh's seats, and returns those that are to be stopped. mesh is nil if it is gone.
func (t *Tracker[K]) swap(key client.ObjectKey, mesh *meshv1.ClusterMesh, admitted map[client.ObjectKey]terms) (gone []*seat[K]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, s := range t.seats {
		// A seat in another mesh is one whose end has not been seen yet.
		if now, ok := admitted[name]; (ok || s.mesh == key) && now.uid != s.uid {
			gone = append(gone, s)
			delete(t.seats, name)
			if s.mesh != key {
				t.publish(s.mesh)
			}
		}
	}
	before := t.views[key].Mesh
	changed := len(gone) > 0 || before == nil || mesh == nil || before.UID != mesh.UID || before.Generation != mesh.Generation
	for name, now := range admitted {
		if s := t.seats[name]; s == nil {
			t.seats[name], changed = t.startSeat(name, key, now), true
		} else if !s.equal(now) {
			s.terms, changed = now, true
		}
	}
	if changed {
		t.views[key] = View{Mesh: mesh}
		t.publish(key)
	}
	return gone
}

// publish renews a mesh's View and has all its members looked over. The caller holds mu.
func (t *Tracker[K]) publish(key client.ObjectKey) {
	view := View{Mesh: t.views[key].Mesh}
	for _, s := range t.seatsOf(key) {
		view.Members = append(view.Members, s.member())
		if s.queue != nil {
			s.queue.Add(task[K]{all: true})
		}
	}
	if t.views[key] = view; view.Mesh == nil {
		delete(t.views, key)
	}
	if t.feature.Changed != nil {
		go t.feature.Changed(key) // It may well ask for the View.
	}
}

func (t *Tracker[K]) closeWith(ctx context.Context) error {
	<-ctx.Done()
	t.seating.Lock()
	defer t.seating.Unlock()
	t.closed = true
	t.mu.RLock()
	seats := slices.Collect(maps.Values(t.seats))
	t.mu.RUnlock()
	var stopping sync.WaitGroup
	for _, s := range seats {
		stopping.Go(s.stop)
	}
	stopping.Wait()
	return nil
}
