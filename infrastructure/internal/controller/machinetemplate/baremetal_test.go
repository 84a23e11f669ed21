package machinetemplate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
)

func TestCapacityIsWhatEveryMatchingHostHas(t *testing.T) {
	type host = infrav1.HetznerBareMetalHost
	newHost := func(name string, cpus int32, memoryGiB, diskGB int64, adjust ...func(*host)) client.Object {
		h := &host{ObjectMeta: fakeapi.Meta(name), Spec: infrav1.HetznerBareMetalHostSpec{RootDeviceHints: &infrav1.RootDeviceHints{WWN: "1"}}}
		h.Labels["pool"] = "a"
		h.Status.Hardware = &infrav1.Hardware{
			Architecture: "x86_64", CPUThreads: cpus, MemoryMiB: memoryGiB << 10, Disks: []infrav1.Disk{{WWN: "1", SizeGB: diskGB}, {WWN: "2", SizeGB: 1}},
		}
		for _, change := range adjust {
			change(h)
		}
		return h
	}
	small := func(adjust func(*host)) client.Object { return newHost("small", 8, 32, 250, adjust) }
	const large, least, none = "16 64Gi 815391Mi 110 linux/amd64", "8 32Gi 203847Mi 110 linux/amd64", "0 0 0 0 /"
	for name, test := range map[string]struct {
		other        client.Object
		want, reason string
	}{
		"unlike hosts":         {newHost("other", 32, 32, 2000), "16 32Gi 815391Mi 110 linux/amd64", clusterv1.ReadyReason},
		"one in maintenance":   {small(func(h *host) { h.Spec.MaintenanceMode = new(true) }), least, clusterv1.ReadyReason},
		"one that was moved":   {small(func(h *host) { h.Status.Record.Hardware, h.Status.Hardware = h.Status.Hardware, nil }), least, clusterv1.ReadyReason},
		"one of another pool":  {small(func(h *host) { h.Labels["pool"] = "b" }), large, clusterv1.ReadyReason},
		"one in another place": {small(func(h *host) { h.Namespace = "other" }), large, clusterv1.ReadyReason},
		"one for a RAID": {small(func(h *host) {
			h.Spec.RootDeviceHints = &infrav1.RootDeviceHints{Raid: infrav1.RaidHints{WWN: []string{"1", "2"}}}
		}), large, clusterv1.ReadyReason},
		"one never inspected":  {small(func(h *host) { h.Status.Hardware = nil }), large, infrav1.HardwareUnknownReason},
		"another architecture": {small(func(h *host) { h.Status.Hardware.Architecture = "aarch64" }), none, infrav1.InvalidConfigurationReason},
	} {
		template := &infrav1.HetznerBareMetalMachineTemplate{ObjectMeta: fakeapi.Meta("metal")}
		spec := &template.Spec.Template.Spec
		spec.HostSelector.MatchLabels, spec.InstallImage.Partitions = map[string]string{"pool": "a"}, []infrav1.Partition{{Mount: "/", Size: "all"}}
		api := fakeapi.New(fakeapi.Cluster(), &infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta(fakeapi.ClusterName)}, template, newHost("large", 16, 64, 1000), test.other)
		r := BareMetalReconciler{Runner: fakeapi.Runner(api, nil)}
		run := func() {
			_, err := r.Reconcile(t.Context(), template)
			require.NoError(t, err)
			require.NoError(t, api.Get(t.Context(), client.ObjectKeyFromObject(template), template))
		}
		run()
		assert.Equal(t, test.want, describe(template.Status.Capacity, template.Status.NodeInfo), name)
		assert.Equal(t, test.reason, conditions.GetReason(template, infrav1.CapacityKnownCondition), name)
		version := template.ResourceVersion
		run()
		assert.Equal(t, version, template.ResourceVersion, "a second reconcile writes nothing")
	}
}
