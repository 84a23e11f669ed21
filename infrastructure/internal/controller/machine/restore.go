package machine

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// A backup may hold a machine from before its providerID was set. Its server may have become a node since,
// or have been replaced.

// checkSuperseded stops the order for a restored control plane machine while the cluster has control plane
// servers that the backup does not know. Its bootstrap data may start a second cluster behind the same endpoint.
func (v *visit) checkSuperseded(ctx context.Context) error {
	restored := v.book.OwnerID != "" && v.hcloud.Status.Record.OwnerID == "" // A restore drops status.
	if !restored || !v.controlPlane() {
		return nil
	}
	for _, server := range v.project.Servers().Owned(v.ownerID) {
		if server.Labels[infrav1.MachineTypeLabel] != infrav1.MachineTypeControlPlane {
			continue
		}
		other, err := reconcile.GetShared(ctx, v.client(), v.hcloud.Namespace, server.Machine(), &infrav1.HCloudMachine{})
		if err != nil {
			return err
		}
		if other == nil {
			return reconcile.Waitf(infrav1.NeedsReviewReason,
				"this machine was restored without a server, and the control plane server %q has no machine: restore a newer backup, or delete that server to start anew",
				server.Name).RetryAfter(v.project.Timing().RecheckInterval)
		}
	}
	return nil
}

// checkNotLive returns a hold if a server is older than its machine, and lacks the label that would prove
// that its image has never run.
func (v *visit) checkNotLive(server *hcloud.Server) error {
	if server.Labels[infrav1.ImageInstallLabel] == infrav1.ImageInstallPending || !server.Created.Before(v.hcloud.CreationTimestamp.Time) {
		return nil
	}
	return reconcile.Waitf(infrav1.NeedsReviewReason,
		"this machine was restored during its install, and server %q may have become a node since: if so, set spec.providerID to %s; otherwise delete the Machine",
		server.Name, infrav1.CloudProviderID(server.ID))
}
