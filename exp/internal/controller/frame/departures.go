package frame

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/secretcache"
)

// Departures remembers the namespaces from which a move is deleting. The objects that wait for a move keep its time
// in their status, for the next manager.
type Departures struct {
	clock   clock.PassiveClock
	started time.Time
	mu      sync.Mutex
	seen    map[string]time.Time
	// suspected has an entry for each namespace that restore has read. It is true while the namespace's Clusters
	// have all been paused since before that, as they are if a move began while no manager ran.
	suspected map[string]bool
	// present holds, by name, the objects that the watches have seen neither go nor get a move's mark.
	present map[shelf]map[string]types.UID
}

// shelf is the objects of one kind in one namespace.
type shelf struct{ kind, namespace string }

func newDepartures(clock clock.PassiveClock) *Departures {
	return &Departures{
		clock: clock, started: clock.Now(),
		seen: map[string]time.Time{}, suspected: map[string]bool{}, present: map[shelf]map[string]types.UID{},
	}
}

// WatchDepartures follows the kinds whose loss our objects would answer.
func WatchDepartures(ctx context.Context, informers cache.Informers, clock clock.PassiveClock) (*Departures, error) {
	d := newDepartures(clock)
	secrets := secretcache.Metadata()
	for kind, obj := range map[string]client.Object{
		"Secret": secrets, "Cluster": &clusterv1.Cluster{}, "ClusterMeshMember": &meshv1.ClusterMeshMember{},
		"HeadscalePreAuthKey": &meshv1.HeadscalePreAuthKey{}, "HeadscaleAutoApprover": &meshv1.HeadscaleAutoApprover{},
	} {
		informer, err := informers.GetInformer(ctx, obj)
		if err == nil {
			_, err = informer.AddEventHandler(d.handler(kind))
		}
		if err != nil {
			return nil, fmt.Errorf("watching for a move: %w", err)
		}
	}
	return d, nil
}

func (d *Departures) handler(kind string) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(added any) {
			if obj, ok := added.(client.Object); ok {
				d.shelve(kind, obj, !movedAway(obj))
			}
		},
		UpdateFunc: func(old, updated any) {
			before, _ := old.(client.Object)
			if obj, ok := updated.(client.Object); ok {
				// A mark that a broken-off move has left comes by again with each resync.
				if movedAway(obj) && (!movedAway(before) || before.GetUID() != obj.GetUID()) {
					d.note(obj.GetNamespace(), d.clock.Now())
				}
				d.shelve(kind, obj, !movedAway(obj))
			}
		},
		DeleteFunc: func(deleted any) {
			if missed, ok := deleted.(toolscache.DeletedFinalStateUnknown); ok {
				deleted = missed.Obj
			}
			if obj, ok := deleted.(client.Object); ok {
				d.shelve(kind, obj, false)
			}
		},
	}
}

func (d *Departures) note(namespace string, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if at.After(d.seen[namespace]) {
		d.seen[namespace] = at
	}
}

// restore learns, once for a namespace, of a move that began before this manager did. clusters are the namespace's.
func (d *Departures) restore(ctx context.Context, c client.Reader, namespace string, clusters []*clusterv1.Cluster) error {
	running := slices.ContainsFunc(clusters, func(c *clusterv1.Cluster) bool { return !isPaused(c) })
	d.mu.Lock()
	suspected, restored := d.suspected[namespace]
	if suspected && running {
		d.suspected[namespace] = false
	}
	d.mu.Unlock()
	if restored {
		return nil
	}
	for _, list := range []client.ObjectList{
		&meshv1.HeadscaleList{}, &meshv1.HeadscaleUserList{}, &meshv1.HeadscalePreAuthKeyList{},
		&meshv1.ClusterMeshList{}, &meshv1.ClusterMeshMemberList{}, &meshv1.ClusterMeshNetworkPolicyList{},
	} {
		objects, err := List[Object](ctx, c, list, namespace)
		if err != nil {
			return fmt.Errorf("looking for a move that is under way: %w", err)
		}
		for _, obj := range objects {
			if last := obj.Common().LastMoveTime; last != nil {
				d.note(namespace, last.Time)
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, restored := d.suspected[namespace]; !restored {
		d.suspected[namespace] = len(clusters) > 0 && !running
	}
	return nil
}

func (d *Departures) shelve(kind string, obj client.Object, present bool) {
	if owner := metav1.GetControllerOfNoCopy(obj); kind == "Secret" && (owner == nil || owner.APIVersion != meshv1.GroupVersion.String()) {
		present = false // A management cluster has many, and only ours would be replaced.
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	at := shelf{kind, obj.GetNamespace()}
	if !present {
		if delete(d.present[at], obj.GetName()); len(d.present[at]) == 0 {
			delete(d.present, at)
		}
		return
	}
	if d.present[at] == nil {
		d.present[at] = map[string]types.UID{}
	}
	d.present[at][obj.GetName()] = obj.GetUID()
}

func (d *Departures) on(at shelf) map[string]types.UID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.present[at])
}

// include reports whether obj was in its namespace when a move that may still be running deleted from it.
func (d *Departures) include(obj client.Object) bool {
	return d.lastMove(obj) != nil
}

// lastMove returns when that move last deleted, or nil if include is false.
func (d *Departures) lastMove(obj client.Object) *metav1.MicroTime {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := d.seen[obj.GetNamespace()]; d.affects(last, obj) {
		return new(metav1.NewMicroTime(last.Truncate(time.Microsecond)))
	}
	return nil
}

// mayInclude reports whether a move that no manager saw may have deleted from obj's namespace.
func (d *Departures) mayInclude(obj client.Object) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.suspected[obj.GetNamespace()] && d.affects(d.started, obj)
}

func (d *Departures) affects(deletion time.Time, obj client.Object) bool {
	return d.clock.Since(deletion) < longestMove && obj.GetCreationTimestamp().Time.Before(deletion)
}
