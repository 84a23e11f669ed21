package bootreport

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/workload"
	"github.com/werft-capi/werft/internal/reconcile"
)

// NodeTask ends a machine's first boot when its Node appears. The machine's own controller goes by the Machine's
// nodeRef, which without initializeNodes waits for a cloud controller manager that may not be installed yet.
func NodeTask(management client.Client) workload.Task {
	return workload.Task{
		Name:     "firstboot",
		Kind:     &corev1.Node{},
		NodeName: client.Object.GetName,
		Enabled: func(hetzner *infrav1.HetznerCluster) bool {
			return hetzner.Spec.NodeSetup.Enabled && !hetzner.Spec.InitializeNodes
		},
		Reconcile: func(ctx context.Context, c client.Client, machine machineindex.Machine) error {
			cloud, ok := machine.Object.(*infrav1.HCloudMachine)
			if !ok || record.Of(cloud).FirstBoot == nil {
				return nil
			}
			if node, err := reconcile.GetShared(ctx, c, "", machine.NodeName, &corev1.Node{}); node == nil {
				return err
			}
			return record.NewStore(management, cloud.DeepCopy(), infrav1.HCloudMachineFinalizer).Write(ctx, func(r *infrav1.Record) { r.FirstBoot = nil })
		},
	}
}
