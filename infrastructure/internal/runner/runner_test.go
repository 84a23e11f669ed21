package runner_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/internal/reconcile"
)

// runs reports whether Run calls its step.
func runs(t *testing.T, r runner.Runner, obj reconcile.Object) (called bool) {
	_, err := r.Run(t.Context(), nil, obj, func(context.Context) (reconcile.Result, error) {
		called = true
		return reconcile.Result{}, nil
	})
	require.NoError(t, err)
	return called
}

func TestOnlySelectedObjectsAreReconciled(t *testing.T) {
	skip := func(value string) client.Object {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fakeapi.Namespace, Annotations: map[string]string{infrav1.SkipNamespaceAnnotation: value}}}
	}
	for name, test := range map[string]struct {
		beside       client.Object
		watchFilter  string
		want         bool
		pausedReason string
	}{
		"in an ordinary namespace":  {beside: skip("false"), want: true},
		"in a skipped namespace":    {beside: skip("true")},
		"with a mistyped skip":      {beside: skip("treu"), pausedReason: infrav1.InvalidAnnotationReason},
		"in another shard":          {beside: skip("false"), watchFilter: "other"},
		"while CAPH is still there": {beside: &appsv1.Deployment{ObjectMeta: fakeapi.Meta(caph.Provider.DeploymentName)}},
	} {
		machine := &infrav1.HCloudMachine{ObjectMeta: fakeapi.Meta("a")}
		r := fakeapi.Runner(fakeapi.New(machine, test.beside), nil)
		r.WatchFilter = test.watchFilter
		assert.Equal(t, test.want, runs(t, r, machine), name)
		assert.Equal(t, test.pausedReason, conditions.GetReason(machine, clusterv1.PausedCondition), name)
	}
}

func TestOnlyANewObjectThatMissedTheWebhookWaitsForItsFinalizer(t *testing.T) {
	for name, test := range map[string]struct {
		finalizer, providerID string
		waits                 bool
	}{
		"missed the webhook":        {waits: true},
		"got it from the webhook":   {finalizer: infrav1.CreationFinalizer},
		"has CAPH's old finalizer":  {finalizer: "hcloudmachine.infrastructure.cluster.x-k8s.io"},
		"was stripped by a reapply": {providerID: "hcloud://1"},
	} {
		machine := &infrav1.HCloudMachine{ObjectMeta: fakeapi.Meta("a"), Spec: infrav1.HCloudMachineSpec{ProviderID: test.providerID}}
		if test.finalizer != "" {
			machine.Finalizers = []string{test.finalizer}
		}
		clock := clocktesting.NewFakeClock(time.Now())
		r := fakeapi.Runner(fakeapi.New(machine), clock)
		r.DeleteTimeout = time.Minute
		assert.Equal(t, !test.waits, runs(t, r, machine), name)
		clock.Step(time.Minute - time.Second)
		assert.Equal(t, !test.waits, runs(t, r, machine), name)
		clock.Step(time.Second)
		assert.True(t, runs(t, r, machine), name)
	}
}

func TestCreationFinalizerIsReleasedOnlyWhereRunWouldLeaveIt(t *testing.T) {
	for _, paused := range []bool{false, true} {
		cluster, machine := fakeapi.Cluster(), &infrav1.HCloudMachine{ObjectMeta: fakeapi.Meta("a")}
		cluster.Spec.Paused, machine.DeletionTimestamp, machine.Finalizers = &paused, new(metav1.Now()), []string{infrav1.CreationFinalizer, "other"}
		require.NoError(t, fakeapi.Runner(fakeapi.New(machine), nil).ReleaseInactive(t.Context(), cluster, machine))
		assert.Equal(t, paused, len(machine.Finalizers) == 1)
	}
}
