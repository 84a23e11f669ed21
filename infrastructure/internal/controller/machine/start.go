package machine

import (
	"context"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// start sees a new server through to its first boot. It returns nil once it runs with all its addresses.
func (v *visit) start(ctx context.Context, server *hcloud.Server) error {
	// A restored machine's server may have moved on since the inventory last read it.
	if err := v.project.Servers().ReadSince(server, v.hcloud.CreationTimestamp.Time); reconcile.HasReason(err, infrav1.HetznerUnreachableReason) {
		return err
	} else if err != nil || server.InTransition() {
		return v.starting()
	}
	network, subnet, err := v.network(ctx)
	if err != nil {
		return err
	}
	if network != nil {
		switch ip := server.Private.In(network.ID); {
		case !ip.IsValid():
			return pass.Outcome(v.project.AttachServer(ctx, server, network, subnet))
		case !subnet.Contains(ip) && server.Off() && network.CloudSubnets() > 1:
			return pass.Outcome(v.project.DetachServer(ctx, server, network))
		}
	}
	if !server.Running() && !server.Off() {
		return v.project.Servers().AwaitFix(server, v.starting())
	}
	if v.hcloud.Spec.ImageURL != "" {
		if err := v.installImage(ctx, server); err != nil {
			return err
		}
	}
	if server.Off() { // As ordered, or because a new server sometimes stays off.
		return pass.Outcome(v.project.PowerOn(ctx, server))
	}
	return nil
}

func (v *visit) starting() *reconcile.WaitError {
	return reconcile.Waitf(infrav1.ServerStartingReason, "Hetzner is starting the server").RetryAfter(v.project.Timing().ResyncPeriod)
}

// running judges a server that has run before. One that was switched off stays off: someone had a reason.
func running(server *hcloud.Server) error {
	if server.Running() || server.Status == hcloudgo.ServerStatusMigrating {
		return nil
	}
	return reconcile.Waitf(infrav1.ServerNotRunningReason, "the server is %s: start it at Hetzner, or delete the Machine", server.Status)
}
