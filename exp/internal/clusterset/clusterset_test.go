package clusterset

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestTheGracePeriod(t *testing.T) {
	at := func(minute int) time.Time { return time.Unix(0, 0).Add(time.Duration(minute) * time.Minute) }
	stale, peer := health{state: Stale, answered: at(10)}, health{state: Current, synced: at(0), answered: at(13)}
	for name, c := range map[string]struct {
		member, peer health
		over         bool
	}{
		"ends while a peer answers":                    {stale, peer, true},
		"ends for a member that was never seen":        {health{state: Unseen, answered: at(10)}, peer, true},
		"lasts to its last moment":                     {stale, health{state: Current, answered: at(12)}, false},
		"does not run while no peer is current":        {stale, health{state: Stale, answered: at(13)}, false},
		"starts anew when the peer returns":            {stale, health{state: Current, synced: at(59), answered: at(60)}, false},
		"ends a whole period after the peer's return":  {stale, health{state: Current, synced: at(59), answered: at(61)}, true},
		"does not end during the member's first lists": {health{state: Unseen, answered: at(10), firstSync: true}, peer, false},
		"does not end for a member that is current":    {health{state: Current, answered: at(10)}, peer, false},
		"ends only once":                               {health{state: Lost, answered: at(10)}, peer, false},
	} {
		assert.Equal(t, c.over, c.member.gracePeriodOver(c.peer, 2*time.Minute), name)
	}
}

// recordLog returns a context whose lines at level 0 are appended to lines.
func recordLog(t *testing.T, lines *[]string) context.Context {
	return ctrl.LoggerInto(t.Context(), funcr.New(func(_, line string) { *lines = append(*lines, line) }, funcr.Options{}))
}

// failingMember returns the messages of the condition, and the log, of a member in which one key fails on each try.
func failingMember(t *testing.T, fail func(try int) error) (messages, log []string) {
	ctx, try := recordLog(t, &log), 0
	f := &featureState{Feature: &Feature{Name: "test", Reconcile: func(context.Context, Scope, client.ObjectKey) error { return fail(try) }}}
	m := &member{uid: "1", spec: Member{uid: "1"}, features: map[string]*featureState{f.Name: f}}
	m.set = &Set{runner: runner.Runner{Runner: reconcile.Runner{Clock: clock.RealClock{}}}, namespaces: map[string]namespace{"": {members: []*member{m}}}}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](time.Hour, time.Hour))
	defer queue.ShutDown()
	m.markCurrent(t.Context(), f, nil, queue)
	for ; try < unreportedTries+3; try++ {
		m.process(ctx, f, nil, queue, task{key: client.ObjectKey{Namespace: "shop", Name: "cart"}})
		if err := f.outcome("east"); err != nil {
			messages = append(messages, err.Error())
		}
	}
	require.Len(t, messages, 3, "the first failures do not show")
	return messages, log
}

func reset(try int) error { return fmt.Errorf("read tcp 10.0.0.1:%d: connection reset", 40000+try) }

func TestAFailuresTextIsLoggedAndStaysOutOfTheCondition(t *testing.T) {
	for name, beside := range map[string]error{
		"alone":           nil,
		"with a wait":     reconcile.Waitf(meshv1.NameTakenReason, "the name is taken"),
		"with a conflict": apierrors.NewConflict(corev1.Resource("services"), "cart", errors.New("changed")),
	} {
		messages, log := failingMember(t, func(try int) error { return errors.Join(beside, reset(try)) })
		for _, message := range messages {
			assert.Equal(t, "1 failing and being retried, such as shop/cart: see the manager's log", message, name)
		}
		assert.Contains(t, log[0], "40000: connection reset", name)
	}
}

func TestAWebhookThatIsDownGivesOneMessageAndOneLine(t *testing.T) {
	messages, log := failingMember(t, func(try int) error {
		return Refusal(meshv1.NetworkPolicyRefusedReason, apierrors.NewInternalError(fmt.Errorf(`failed calling webhook "a.example": %w`, reset(try))))
	})
	for _, message := range messages {
		assert.True(t, strings.HasSuffix(message, `failed calling webhook "a.example"`), message)
	}
	require.Len(t, log, 1)
	assert.Contains(t, log[0], "connection reset")
}

func TestWritesAreLoggedUnlessTheyComeWithEachPod(t *testing.T) {
	var log []string
	ctx, meta := recordLog(t, &log), metav1.ObjectMeta{Namespace: "shop", Name: "cart"}
	require.NoError(t, Wrote(ctx, "updating", &discoveryv1.EndpointSlice{ObjectMeta: meta}, nil))
	require.EqualError(t, Wrote(ctx, "creating", &corev1.Service{ObjectMeta: meta}, errors.New("no")), "creating Service shop/cart: no")
	assert.Empty(t, log)
	require.NoError(t, Wrote(ctx, "creating", &corev1.Service{ObjectMeta: meta}, nil))
	require.Len(t, log, 1)
	assert.Contains(t, log[0], "cart")
}

func TestTheCacheKeepsTheReadinessOfAgentsOnly(t *testing.T) {
	for namespace, isAgent := range map[string]bool{agentconfig.Namespace: true, "shop": false} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: agentconfig.PodLabels(agentconfig.Name), Annotations: map[string]string{"a": "b"}},
			Spec:       corev1.PodSpec{NodeName: "one", HostNetwork: true},
			Status:     corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "10.1.0.1"}}, Conditions: []corev1.PodCondition{{Type: corev1.PodReady}}},
		}
		trimmed, _ := trim(trim(pod, nil), nil).(*corev1.Pod) // An informer may transform twice.
		assert.Equal(t, isAgent, len(trimmed.Status.Conditions) > 0 && trimmed.Spec.NodeName == "one", namespace)
		assert.Empty(t, trimmed.Status.PodIPs, "no policy may allow a node's address")
		assert.Empty(t, trimmed.Annotations)
	}
}
