package controller_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/test/testenv"
)

var guardMeta = metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: agentconfig.GuardName}

// playGuards labels a member's Nodes as their guards would.
func playGuards(ctx context.Context, t require.TestingT, workload *testenv.Env) {
	configMap := &corev1.ConfigMap{ObjectMeta: guardMeta}
	err := testenv.Reread(ctx, workload.Client, configMap)
	if apierrors.IsNotFound(err) {
		return
	}
	require.NoError(t, err)
	config, err := agentconfig.FromConfigMap(configMap)
	require.NoError(t, err)
	var nodes corev1.NodeList
	require.NoError(t, workload.Client.List(ctx, &nodes))
	for _, node := range nodes.Items {
		if delete(node.Labels, agentconfig.GuardedLabel); !config.Leaving {
			node.Labels[agentconfig.GuardedLabel] = "true"
		}
		require.NoError(t, workload.Client.Update(ctx, &node))
	}
}

// checkGuardsComeFirst follows a member whose agents are those of a release without guards.
func (w *world) checkGuardsComeFirst(name string, workload *testenv.Env) {
	w.Helper()
	imageOf := func(t require.TestingT, meta metav1.ObjectMeta) string {
		set := &appsv1.DaemonSet{ObjectMeta: meta}
		require.NoError(t, testenv.Reread(w.Context(), workload.Client, set))
		return set.Spec.Template.Spec.Containers[0].Image
	}
	policy := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: agentconfig.TaintPolicyName}}

	w.eventually(func(c *assert.CollectT) { assert.Equal(c, agentImage, imageOf(c, guardMeta)) })
	assert.Contains(w, w.awaitUnready(w.member(name), meshv1.NodesNotGuardedReason), name+"-control-plane")
	assert.NotEqual(w, agentImage, imageOf(w, agentMeta))
	assert.True(w, apierrors.IsNotFound(testenv.Reread(w.Context(), workload.Client, policy)))

	playGuards(w.Context(), w, workload)
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, agentImage, imageOf(c, agentMeta))
		assert.NoError(c, testenv.Reread(w.Context(), workload.Client, policy))
	})
}

// assertGuardsRemoved checks that the guards of a former member were told to clean up before they were removed.
func assertGuardsRemoved(t *testing.T, workload *testenv.Env) {
	t.Helper()
	var (
		guarded  corev1.NodeList
		policies admissionv1.ValidatingAdmissionPolicyList
	)
	require.NoError(t, workload.Client.List(t.Context(), &guarded, client.HasLabels{agentconfig.GuardedLabel}))
	assert.Empty(t, guarded.Items)
	require.NoError(t, workload.Client.List(t.Context(), &policies))
	assert.Empty(t, policies.Items)
	workload.User(t).AwaitGone(&appsv1.DaemonSet{ObjectMeta: guardMeta}, &corev1.ConfigMap{ObjectMeta: guardMeta})
}
