package annotation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestBoolDoesNotGuess(t *testing.T) {
	obj := &metav1.ObjectMeta{Annotations: map[string]string{"on": "true", "off": "false", "typo": "treu"}}
	for key, want := range map[string]bool{"on": true, "off": false, "missing": false, "typo": false} {
		value, err := annotation.Bool(obj, key)
		assert.Equal(t, want, value, key)
		assert.Equal(t, key == "typo", reconcile.HasReason(err, infrav1.InvalidAnnotationReason), key)
	}
}

func TestRemediationIsRequestedOnceAndNotOfAMachineThatIsBeingDeleted(t *testing.T) {
	machine, deleted := &clusterv1.Machine{ObjectMeta: fakeapi.Meta("a")}, &clusterv1.Machine{ObjectMeta: fakeapi.Meta("b")}
	deleted.DeletionTimestamp, deleted.Finalizers = new(metav1.Now()), []string{clusterv1.MachineFinalizer}
	api := fakeapi.New(machine, deleted)
	request := func(machine *clusterv1.Machine) bool {
		requested, err := annotation.RequestRemediation(t.Context(), api, machine)
		require.NoError(t, err)
		return requested
	}
	assert.True(t, request(machine))
	assert.Contains(t, machine.Annotations, clusterv1.RemediateMachineAnnotation)
	assert.False(t, request(machine))
	assert.False(t, request(deleted))
}
