package clusterset

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// probesPerPoll gives a probe every 5 s by default.
const probesPerPoll = 6

// Set runs Features in the members of all meshes.
type Set struct {
	runner        runner.Runner
	clusters      clustercache.ClusterCache
	probeInterval time.Duration
	features      []*Feature

	// syncing is held from reading the members until those that are gone have stopped.
	syncing sync.Mutex
	closed  bool

	// mu guards namespaces, and all that a member holds.
	mu         sync.RWMutex
	namespaces map[string]namespace
}

// namespace holds the meshes of one namespace by name, and their members sorted by name.
type namespace struct {
	meshes  map[string]*meshv1.ClusterMesh
	members []*member
}

// New returns a Set that runs with mgr. It has no features yet.
func New(mgr ctrl.Manager, r runner.Runner, clusters clustercache.ClusterCache) (*Set, error) {
	s := &Set{runner: r, clusters: clusters, probeInterval: r.PollInterval / probesPerPoll, namespaces: map[string]namespace{}}
	if err := mgr.Add(manager.RunnableFunc(s.stopAtShutdown)); err != nil {
		return nil, err
	}
	itsNamespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace()}}}
	})
	return s, ctrl.NewControllerManagedBy(mgr).
		Named("clusterset").
		Watches(&meshv1.ClusterMesh{}, itsNamespace).
		Watches(&meshv1.ClusterMeshMember{}, itsNamespace).
		Watches(&clusterv1.Cluster{}, itsNamespace).
		WithEventFilter(predicate.Or(runner.IgnoreStatus, reconcile.Changed(client.Object.GetFinalizers))).
		Complete(ctrlreconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{}, s.sync(ctx, req.Namespace)
		}))
}

// Add adds a feature, before the manager starts.
func (s *Set) Add(feature Feature) { s.features = append(s.features, &feature) }

// View returns a mesh as the feature of that name sees it now. Its Mesh is nil unless this manager runs the mesh.
func (s *Set) View(feature string, mesh client.ObjectKey) View {
	s.mu.RLock()
	defer s.mu.RUnlock()
	view := View{Mesh: s.namespaces[mesh.Namespace].meshes[mesh.Name]}
	for _, m := range s.namespaces[mesh.Namespace].members {
		if seen, f := m.spec, m.features[feature]; seen.mesh == mesh.Name {
			seen.State, seen.Cache, seen.queue = f.state, f.cache, f.queue
			view.Members = append(view.Members, seen)
		}
	}
	return view
}

// Leave stops the work in a member that is being deleted, and cleans its cluster. A feature that has to wait holds
// up no other.
func (s *Set) Leave(ctx context.Context, m *meshv1.ClusterMeshMember, remote client.Client) (reconcile.Result, error) {
	if err := s.sync(ctx, m.Namespace); err != nil {
		return reconcile.Result{}, err
	}
	var results reconcile.Results
	for _, feature := range s.features {
		results.Add(feature.Clean(ctx, remote))
	}
	return results.Get()
}

// sync runs exactly the members that a namespace has. When it returns, nothing writes to one that has left.
func (s *Set) sync(ctx context.Context, namespace string) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if s.closed {
		return nil
	}
	meshes, specs, err := s.read(ctx, namespace)
	if err != nil {
		return fmt.Errorf("reading the meshes and their members: %w", err)
	}
	stopAll(s.update(namespace, meshes, specs))
	return nil
}

// read does not use the cache for members, since that could bring back one that Leave has just cleaned.
func (s *Set) read(ctx context.Context, namespace string) (meshes map[string]*meshv1.ClusterMesh, specs []Member, _ error) {
	all, err := reconcile.List[*meshv1.ClusterMesh](ctx, s.runner.APIReader, &meshv1.ClusterMeshList{}, client.InNamespace(namespace))
	if err != nil || len(all) == 0 {
		return nil, nil, err
	}
	meshes = map[string]*meshv1.ClusterMesh{}
	for _, mesh := range all {
		if s.runner.InShard(mesh) {
			meshes[mesh.Name] = mesh
		}
	}
	members, err := reconcile.List[*meshv1.ClusterMeshMember](ctx, s.runner.APIReader, &meshv1.ClusterMeshMemberList{}, client.InNamespace(namespace))
	for _, m := range members {
		if meshes[m.Spec.MeshRef.Name] == nil || !m.DeletionTimestamp.IsZero() {
			continue
		}
		cluster := &clusterv1.Cluster{}
		err := s.runner.Cache.Get(ctx, client.ObjectKeyFromObject(m), cluster)
		if client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
		specs = append(specs, Member{
			Name: m.Name, ID: idOf(m.Name), Labels: cluster.Labels, PodCIDRs: agentconfig.Prefixes(m.Spec.PodCIDRs), uid: m.UID, mesh: m.Spec.MeshRef.Name,
			// A move may take the Cluster away first. Without the finalizer, nobody would clean up what is written.
			Paused: err != nil || reconcile.IsPaused(cluster, m) || !controllerutil.ContainsFinalizer(m, meshv1.Finalizer),
		})
	}
	slices.SortFunc(specs, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return meshes, specs, err
}

// idOf is a Cluster's name wherever that can be a label in a DNS name.
func idOf(name string) string {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return name
	}
	return agentconfig.Label(name, 54, name)
}

// update replaces a namespace's meshes and members. It starts the new members, and returns those that are gone.
func (s *Set) update(name string, meshes map[string]*meshv1.ClusterMesh, specs []Member) (gone []*member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, gone := namespace{meshes: meshes}, slices.Clone(s.namespaces[name].members)
	changed := !maps.EqualFunc(s.namespaces[name].meshes, meshes, func(a, b *meshv1.ClusterMesh) bool { return a.UID == b.UID && a.Generation == b.Generation })
	for _, spec := range specs {
		i := slices.IndexFunc(gone, func(m *member) bool { return m.uid == spec.uid })
		if i < 0 {
			next.members, changed = append(next.members, s.start(name, spec)), true
			continue
		}
		changed = changed || !reflect.DeepEqual(gone[i].spec, spec)
		gone[i].spec = spec
		next.members = append(next.members, gone[i])
		gone = slices.Delete(gone, i, i+1)
	}
	if s.namespaces[name] = next; len(meshes) == 0 {
		delete(s.namespaces, name)
	}
	if changed || len(gone) > 0 {
		s.viewChanged(name, s.features...)
	}
	return gone
}

// viewChanged has the features reconcile everything in a namespace's members. The caller holds mu.
func (s *Set) viewChanged(namespace string, features ...*Feature) {
	for _, feature := range features {
		for _, m := range s.namespaces[namespace].members {
			if queue := m.features[feature.Name].queue; queue != nil {
				queue.Add(task{all: true})
			}
		}
		if feature.ViewChanged != nil {
			go feature.ViewChanged(namespace)
		}
	}
}

func (s *Set) stopAtShutdown(ctx context.Context) error {
	<-ctx.Done()
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.closed = true
	var members []*member
	for _, namespace := range s.namespaces { // Only sync changes the map.
		members = append(members, namespace.members...)
	}
	stopAll(members)
	return nil
}

// stopAll returns once the members' workers have ended.
func stopAll(members []*member) {
	for _, m := range members {
		m.cancel()
	}
	for _, m := range members {
		m.running.Wait()
	}
}
