package baremetal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

func TestFailedBootThatRepeatsStopsAtTheSecondHost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startManager()
	fail := func(name string) (*server, *machineObject) {
		s := r.addServer(sshhost.Hardware{})
		s.SetCloudInitStatus("running")
		machine := r.addMachine(name)
		edit(t, r.ownerOf(machine), controlled)
		s.reach(infrav1.HostBootstrapping)
		require.NoError(t, s.WriteFile("/var/log/cloud-init-output.log", `werft: the boot failed in the step "packages": no package nfs-comon, `+joinToken+"\nCloud-init finished\n"))
		s.SetCloudInitStatus("error")
		assert.Contains(t, s.await(infrav1.CloudInitFailedReason), `at step "packages": "no package nfs-comon, [redacted]"`)
		return s, machine
	}
	_, first := fail("first")
	r.until("the request to replace it", func() bool { return annotations.HasRemediateMachine(r.ownerOf(first)) })

	s, second := fail("second")
	r.until("the verdict", func() bool {
		return strings.Contains(conditions.GetMessage(fresh(t, second), clusterv1.ReadyCondition), "stays for inspection")
	})
	assert.True(t, annotations.HasSkipRemediation(r.ownerOf(second)))
	assert.False(t, annotations.HasRemediateMachine(r.ownerOf(second)))
	assert.Equal(t, 1, s.Installs())
}

func TestMachineWithoutAHostIsReplacedOnceItsManifestIsCorrected(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startManager()
	machine := r.addMachine("worker")
	owner := r.ownerOf(machine)
	edit(t, owner, controlled)
	edit(t, machine, func(m *machineObject) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.TemplateClonedFromNameAnnotation, "hosts")
	})
	r.until("the advice", func() bool {
		return strings.Contains(conditions.GetMessage(fresh(t, machine), clusterv1.ReadyCondition), "copy its template hosts")
	})

	owner = r.ownerOf(machine)
	conditions.Set(owner, metav1.Condition{Type: clusterv1.MachineUpToDateCondition, Status: metav1.ConditionFalse, Reason: clusterv1.MachineNotUpToDateReason})
	require.NoError(t, env.Client.Status().Update(t.Context(), owner))
	r.until("the deletion", func() bool {
		return apierrors.IsNotFound(env.Client.Get(t.Context(), client.ObjectKeyFromObject(owner), &clusterv1.Machine{}))
	})
}

// controlled gives a Machine an owner that would replace it.
func controlled(m *clusterv1.Machine) {
	m.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Owner", Name: "owner", UID: "owner", Controller: new(true)}}
}
