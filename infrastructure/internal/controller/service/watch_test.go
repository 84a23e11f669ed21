package service

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/event"
)

func TestMachineThatIsFirstSeenWhileDeletingStartsAReconcile(t *testing.T) {
	machine := &clusterv1.Machine{}
	assert.False(t, notNew(event.CreateEvent{Object: machine}))
	machine.DeletionTimestamp = new(metav1.Now())
	assert.True(t, notNew(event.CreateEvent{Object: machine}))
}
