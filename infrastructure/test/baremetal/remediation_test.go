package baremetal

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

// setNodeReady reports a Node's readiness and the health check's verdict, as Cluster API does.
func (r *rig) setNodeReady(machine *machineObject, status metav1.ConditionStatus) {
	const condition = `{"type":%q,"status":%q,"reason":"Seen","message":"","lastTransitionTime":"2001-01-01T00:00:00Z"}`
	patchStatus(r.t, r.ownerOf(machine), fmt.Sprintf(`{"status":{"conditions":[`+condition+`,`+condition+`]}}`,
		clusterv1.MachineNodeReadyCondition, status, clusterv1.MachineHealthCheckSucceededCondition, status))
}

func TestHostsThatShareAFaultAreNeitherRebootedNorReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, broken := r.provisioned()
	other := r.provision(r.addServer(sshhost.Hardware{}), r.addMachine("other"))
	boots := first.inRobot().Boots
	r.setNodeReady(broken, metav1.ConditionFalse)
	r.setNodeReady(other, metav1.ConditionFalse)
	request := &infrav1.HetznerBareMetalRemediation{ObjectMeta: r.meta(broken.Name), Spec: infrav1.HetznerBareMetalRemediationSpec{
		Strategy: &infrav1.BareMetalRemediationStrategy{RemediationStrategy: infrav1.RemediationStrategy{RetryLimit: 1, Timeout: metav1.Duration{Duration: time.Hour}}},
	}}
	request.OwnerReferences = broken.OwnerReferences
	r.create(request)
	r.startManager()

	r.until("a decision", func() bool { return conditions.Has(fresh(t, request), infrav1.RemediatedCondition) })
	assert.Equal(t, infrav1.TooManyUnhealthyReason, conditions.GetReason(fresh(t, request), infrav1.RemediatedCondition))
	assert.NotContains(t, first.get().Annotations, infrav1.RebootAnnotation)
	assert.Equal(t, boots, first.inRobot().Boots)

	r.setNodeReady(other, metav1.ConditionTrue)
	r.until("the end of the fault", func() bool {
		return conditions.GetReason(fresh(t, request), infrav1.RemediatedCondition) == infrav1.WaitingForRecoveryReason
	})
	edit(t, request, func(request *infrav1.HetznerBareMetalRemediation) {
		request.Annotations[infrav1.RebootsAnnotation] = `{"count":0,"resumed":"2001-01-01T00:00:00Z"}` // The time to recover is over.
	})
	r.until("the reboot", func() bool { return first.inRobot().Boots > boots })
	assert.False(t, conditions.Has(r.ownerOf(broken), clusterv1.MachineOwnerRemediatedCondition))
	assert.Equal(t, 1, first.Installs())
}
