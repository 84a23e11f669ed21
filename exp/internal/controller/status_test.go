package controller_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
