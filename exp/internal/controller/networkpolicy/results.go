package networkpolicy

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// goal is what a member's worker set out to do for a ClusterMeshNetworkPolicy.
type goal struct {
	declaration types.UID
	// generation also rises when a deletion begins.
	generation int64
	// wanted is false if the member is to have no copy.
	wanted bool
}

func goalOf(declared *meshv1.ClusterMeshNetworkPolicy, selected bool) goal {
	return goal{declaration: declared.UID, generation: declared.Generation, wanted: selected && declared.DeletionTimestamp.IsZero()}
}

// result is how far it got.
type result struct {
	goal
	// copy is the UID of the copy, by which it is recognised after it has lost its marks.
	copy types.UID
	err  error
}

// results holds the latest result for each ClusterMeshNetworkPolicy and member. A new manager soon has them all again.
type results struct {
	mu     sync.Mutex
	latest map[client.ObjectKey]map[string]result
}

// get takes the copy's UID from status until this manager has looked.
func (r *results) get(declared *meshv1.ClusterMeshNetworkPolicy, member string) (_ result, looked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	latest, looked := r.latest[client.ObjectKeyFromObject(declared)][member]
	for _, row := range declared.Status.Clusters {
		if !looked && row.Name == member {
			latest.copy = row.UID
		}
	}
	return latest, looked
}

func (r *results) set(declared *meshv1.ClusterMeshNetworkPolicy, member string, next result) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := client.ObjectKeyFromObject(declared)
	if r.latest == nil {
		r.latest = map[client.ObjectKey]map[string]result{}
	}
	if r.latest[key] == nil {
		r.latest[key] = map[string]result{}
	}
	before := r.latest[key][member]
	r.latest[key][member] = next
	return before.goal != next.goal || before.copy != next.copy || fmt.Sprint(before.err) != fmt.Sprint(next.err)
}

func (r *results) forget(declared client.ObjectKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.latest, declared)
}
