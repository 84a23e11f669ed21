// Package clusterset runs features, such as the sharing of Services, in the members of each ClusterMesh.
//
// Each member has one cache, which all features share, and a queue with workers for each feature. So a member that
// does not answer holds up no other.
package clusterset

import (
	"context"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Feature keeps objects in every member that it computes from all of them. A key names a unit of its work.
type Feature struct {
	// Name appears in logs and metrics.
	Name string
	// Condition, on a ClusterMeshMember, says whether the feature can read and write the member.
	Condition string
	// Install, if set, creates what Watches need. It runs for each connection to a member that is not paused.
	Install func(context.Context, client.Client) error
	// Watches name the only kinds that can be read from a member's cache.
	Watches []Watch
	// Indexes, ByObject and Trim configure the cache for kinds that no other feature watches.
	Indexes  []clustercache.CacheOptionsIndex
	ByObject map[client.Object]cache.ByObject
	Trim     func(client.Object)
	// Periodic holds the keys that are also enqueued at an interval.
	Periodic map[client.ObjectKey]time.Duration
	// EnqueueAll enqueues all the work in the target. It is called whenever the View has changed.
	EnqueueAll func(context.Context, Scope) error
	// Reconcile is retried with backoff for as long as it returns an error. The target is not paused.
	Reconcile func(context.Context, Scope, client.ObjectKey) error
	// ViewChanged, if set, is called in a goroutine when the View of a mesh in a namespace has changed.
	ViewChanged func(namespace string)
	// Clean removes all that the feature made from a member that leaves. Its workers have stopped by then.
	Clean func(context.Context, client.Client) (reconcile.Result, error)
}

// Watch is a kind and its event handler.
type Watch struct {
	kind    client.Object
	changed func(ctx context.Context, scope Scope, before, after any) error
}

// On returns a Watch. before is nil for a new object and after for a deleted one. The target of the scope is the
// member that has the object. What exists at the start is not reported, since EnqueueAll covers it.
func On[T client.Object](kind T, changed func(ctx context.Context, scope Scope, before, after T) error) Watch {
	return Watch{kind: kind, changed: func(ctx context.Context, scope Scope, before, after any) error {
		typedBefore, _ := before.(T)
		typedAfter, _ := after.(T)
		return changed(ctx, scope, typedBefore, typedAfter)
	}}
}

// Member is a Cluster that a mesh has admitted and that is not leaving, as one feature sees it.
type Member struct {
	// Name and Labels are the Cluster's.
	Name   string
	Labels map[string]string
	// ID is a DNS label that no other member has.
	ID       string
	PodCIDRs []netip.Prefix
	// Paused members are read, and not written to.
	Paused bool
	State  State
	// Cache is nil while the member is Unseen or Lost. It returns its own objects, which must not be changed.
	Cache client.Reader

	uid   types.UID
	mesh  string
	queue queue
}

// Enqueue asks for work in the member. One that is not Current reconciles everything when it returns.
func (m Member) Enqueue(key client.ObjectKey) {
	if m.queue != nil {
		m.queue.Add(task{key: key})
	}
}

// View is a mesh at one moment. Nothing in it may be changed.
type View struct {
	Mesh *meshv1.ClusterMesh
	// Members are sorted by name.
	Members []Member
}

// EnqueueEverywhere asks for work in every member.
func (v View) EnqueueEverywhere(key client.ObjectKey) {
	for _, member := range v.Members {
		member.Enqueue(key)
	}
}

// Scope is what a feature has for its work in one member.
type Scope struct {
	View
	// Target is one of the Members, and is Current.
	Target Member
	// Client reaches the target, without a cache.
	Client client.Client
}
