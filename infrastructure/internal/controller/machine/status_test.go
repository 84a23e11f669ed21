package machine

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestFirstStatusDelay(t *testing.T) {
	created := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		reason     string
		age        time.Duration
		conditions []metav1.Condition
		want       time.Duration
	}{
		"the wait for the Machine":        {reason: infrav1.WaitingForMachineReason, age: 10 * time.Second, want: 20 * time.Second},
		"the wait for the bootstrap data": {reason: infrav1.WaitingForBootstrapDataReason, want: 30 * time.Second},
		"a clock that lags adds nothing":  {reason: infrav1.WaitingForMachineReason, age: -time.Hour, want: 30 * time.Second},
		"a wait that lasts shows":         {reason: infrav1.WaitingForMachineReason, age: 30 * time.Second},
		"a mistake shows at once":         {reason: infrav1.ImageNotFoundReason},
		"a condition is kept up to date":  {reason: infrav1.WaitingForMachineReason, conditions: []metav1.Condition{{Type: clusterv1.ReadyCondition}}},
	} {
		t.Run(name, func(t *testing.T) {
			machine := &infrav1.HCloudMachine{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)}}
			machine.Status.Conditions = test.conditions
			clock := clocktesting.NewFakePassiveClock(created.Add(test.age))
			assert.Equal(t, test.want, firstStatusDelay(machine, reconcile.Waitf(test.reason, "waiting"), clock, 30*time.Second))
		})
	}
}

func TestAddressInTheClustersNetworkComesFirst(t *testing.T) {
	found := &hcloud.Server{IPv6: netip.MustParseAddr("2001:db8::1"), Private: hcloud.Attachments{
		{NetworkID: 1, IP: netip.MustParseAddr("172.16.0.2")},
		{NetworkID: 2}, // It is being attached.
		{NetworkID: 3, IP: netip.MustParseAddr("10.0.0.2")},
	}}
	assert.Equal(t, []clusterv1.MachineAddress{
		{Type: clusterv1.MachineInternalIP, Address: "10.0.0.2"},
		{Type: clusterv1.MachineInternalIP, Address: "172.16.0.2"},
		{Type: clusterv1.MachineExternalIP, Address: "2001:db8::1"},
	}, addresses(found, 3))
	assert.Equal(t, "172.16.0.2", addresses(found, 0)[0].Address)
}
