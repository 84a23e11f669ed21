package clusterset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// member is the running state of one Member. Set.mu guards spec and the content of features.
type member struct {
	set       *Set
	key, mesh client.ObjectKey
	uid       types.UID
	cancel    context.CancelFunc
	running   sync.WaitGroup

	// spec has the fields that come from the management cluster.
	spec Member
	// features are keyed by name.
	features map[string]*featureState
}

// featureState is one feature in one member.
type featureState struct {
	*Feature
	health
	cache client.Reader
	// queue is nil unless the state is Current.
	queue queue
	// failures holds a message for each task in the queue whose last try failed.
	failures map[task]string
	// blocked says why the state is not Current. It is nil until the first failure.
	blocked error
	// syncTried is set once its informers have been started.
	syncTried bool
}

var errUnreachable = errors.New("the API server does not answer")

// start connects to a member again and again, until it is cancelled.
func (s *Set) start(namespace string, spec Member) *member {
	m := &member{
		set: s, uid: spec.uid, spec: spec, features: map[string]*featureState{},
		key: client.ObjectKey{Namespace: namespace, Name: spec.Name}, mesh: client.ObjectKey{Namespace: namespace, Name: spec.mesh},
	}
	for _, feature := range s.features {
		m.features[feature.Name] = &featureState{Feature: feature, health: health{answered: s.runner.Clock.Now()}}
	}
	ctx, cancel := context.WithCancel(ctrl.LoggerInto(context.Background(), ctrl.Log.WithValues("Cluster", klog.KRef(namespace, spec.Name))))
	m.cancel = cancel
	m.running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := m.connect(ctx); ctx.Err() == nil {
				m.markDisconnected(ctx, err)
				m.report(ctx)
			}
		}, s.probeInterval)
	})
	return m
}

// scope returns the member and its mesh at one moment. Its Target is not Current once the member has left.
func (m *member) scope(f *featureState, remote client.Client) Scope {
	scope := Scope{View: m.set.View(f.Name, m.mesh), Client: remote}
	if i := slices.IndexFunc(scope.Members, func(other Member) bool { return other.uid == m.uid }); i >= 0 {
		scope.Target = scope.Members[i]
	}
	return scope
}

// locked calls do with Set.mu held.
func (m *member) locked(do func()) {
	m.set.mu.Lock()
	defer m.set.mu.Unlock()
	do()
}

func (m *member) markCurrent(ctx context.Context, f *featureState, cache client.Reader, queue queue) {
	m.set.mu.Lock()
	defer m.set.mu.Unlock()
	now := m.set.runner.Clock.Now()
	f.health = health{state: Current, synced: now, answered: now}
	f.cache, f.queue, f.failures, f.blocked = cache, queue, map[task]string{}, nil
	m.set.viewChanged(m.key.Namespace, f.Feature)
	ctrl.LoggerFrom(ctx).Info("Member is reachable and its cache has synced")
}

// markDisconnected logs only the first failure of an outage at level 0.
func (m *member) markDisconnected(ctx context.Context, cause error) {
	m.set.mu.Lock()
	defer m.set.mu.Unlock()
	level := 2
	for _, f := range m.features {
		if !errors.Is(f.blocked, errUnreachable) {
			level = 0
		}
		f.firstSync, f.blocked = false, errUnreachable
		if f.state == Current {
			f.state, f.queue = Stale, nil
			m.set.viewChanged(m.key.Namespace, f.Feature)
		}
	}
	ctrl.LoggerFrom(ctx).V(level).Info("Member is unreachable", "err", cause)
}

// markAnswered records a probe, and by it ends the grace periods of other members.
func (m *member) markAnswered() {
	m.set.mu.Lock()
	defer m.set.mu.Unlock()
	namespace := m.set.namespaces[m.key.Namespace]
	for name, f := range m.features {
		if f.state != Current || !slices.Contains(namespace.members, m) {
			continue
		}
		f.answered = m.set.runner.Clock.Now()
		for _, other := range namespace.members {
			if theirs := other.features[name]; other.mesh == m.mesh && theirs.gracePeriodOver(f.health, namespace.meshes[m.mesh.Name].Spec.GracePeriod.Duration) {
				theirs.state, theirs.cache = Lost, nil
				m.set.viewChanged(m.key.Namespace, f.Feature)
				ctrl.Log.Info("Member's grace period is over, withdrawing its addresses", "Cluster", klog.KRef(other.key.Namespace, other.key.Name), "controller", name)
			}
		}
	}
}

// report saves the conditions of all features in one write, if any has changed. The next probe makes up for a
// write that fails.
func (m *member) report(ctx context.Context) {
	outcomes := map[string]error{}
	m.locked(func() {
		for _, f := range m.features {
			if !m.spec.Paused && (f.state == Current || f.blocked != nil) {
				outcomes[f.Condition] = f.outcome(m.key.Name)
			}
		}
	})
	object := &meshv1.ClusterMeshMember{}
	if m.set.runner.Cache.Get(ctx, m.key, object) != nil || object.UID != m.uid || !object.DeletionTimestamp.IsZero() {
		return
	}
	if err := m.set.runner.SaveConditions(ctx, object, outcomes); err != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot save the member's conditions")
	}
}

// outcome returns what the feature's condition is to show. It is the same for as long as the cause lasts.
func (f *featureState) outcome(cluster string) error {
	if errors.Is(f.blocked, errUnreachable) {
		unreachable := reconcile.Waitf(meshv1.ClusterUnreachableReason, "waiting for the API server of Cluster %s", cluster)
		if f.state == Lost {
			unreachable.Message += "; the grace period is over, so the other members do without its addresses"
		}
		return unreachable
	}
	if f.state != Current {
		return f.blocked
	}
	var lasting []string
	for task, message := range f.failures {
		if f.queue.NumRequeues(task) > unreportedTries {
			lasting = append(lasting, fmt.Sprintf("%s: %s", task.key, message))
		}
	}
	if len(lasting) == 0 {
		return nil
	}
	return reconcile.Waitf(meshv1.WritesFailingReason, "%d failing and being retried, such as %s", len(lasting), slices.Min(lasting))
}
