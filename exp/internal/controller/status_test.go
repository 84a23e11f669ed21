package controller_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// An annotation without a field manager is removed when kubectl changes from client-side to server-side apply.
func TestAStatusUpdateLeavesAnAnnotationItsFieldManager(t *testing.T) {
	w := newWorld(t)
	h, _ := w.runExternal()
	h.Spec.Policy.TagOwners = []meshv1.TagOwner{{Tag: "tag:router"}}
	k := w.newKey("key")
	w.Create(h, k)
	w.awaitReady(k)
	assert.True(t, slices.ContainsFunc(k.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return strings.Contains(entry.FieldsV1.String(), meshv1.IssuedKeysAnnotation)
	}), "%v", k.ManagedFields)
}

func TestAnOutageOfHeadscaleRewritesNothing(t *testing.T) {
	w := newWorld(t)
	h, _ := w.runExternal()
	h.Spec.Policy.TagOwners = []meshv1.TagOwner{{Tag: "tag:router"}}
	mesh := w.newMesh("mesh")
	objects := []meshv1.Object{h, w.newUser("alice"), w.newKey("key"), w.newApprover("routers", "10.9.0.0/16", "tag:router")}
	w.Create(mesh, objects[0], objects[1], objects[2], objects[3])
	w.createCluster("east", "10.1.0.0/16", "mesh")
	objects = append(objects, w.newKey("east-mesh-key"))
	w.awaitReady(objects...)
	w.awaitRows(mesh, map[string]string{"east": meshv1.ClusterUnreachableReason})

	w.wire.down.Store(true)
	for _, obj := range append(objects, w.member("east")) {
		w.awaitUnready(obj, meshv1.UnreachableReason)
		assert.True(t, conditions.IsUnknown(obj, meshv1.ReadyCondition), obj.GetName())
	}
	w.awaitReason(w.member("east"), meshv1.PolicyAppliedCondition, meshv1.UnreachableReason)
	w.awaitRows(mesh, map[string]string{"east": meshv1.UnreachableReason})
	writes, failures := w.writes.Load(), w.wire.failures.Load()
	w.eventually(func(c *assert.CollectT) { assert.Greater(c, w.wire.failures.Load(), failures+50) })
	assert.Equal(t, writes, w.writes.Load())

	w.wire.down.Store(false)
	w.awaitReady(objects...)
}
