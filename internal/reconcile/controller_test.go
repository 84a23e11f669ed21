package reconcile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/werft-capi/werft/internal/reconcile"
)

func TestChangedPassesANewViewOrANewObject(t *testing.T) {
	changed := reconcile.Changed(func(node *corev1.Node) string { return node.Spec.ProviderID })
	passes := func(edit func(*corev1.Node)) bool {
		after := &corev1.Node{}
		edit(after)
		return changed.Update(event.UpdateEvent{ObjectOld: &corev1.Node{}, ObjectNew: after})
	}
	assert.False(t, passes(func(node *corev1.Node) { node.Spec.Unschedulable = true }))
	assert.True(t, passes(func(node *corev1.Node) { node.Spec.ProviderID = "any://1" }))
	assert.True(t, passes(func(node *corev1.Node) { node.UID = "another" }), "after a relist, a deletion and a creation are one update")
}
