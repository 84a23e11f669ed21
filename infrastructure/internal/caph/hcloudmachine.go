package caph

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
)

// PublicNetwork returns the public addresses that a machine's server is to have. In a cluster without a private
// network, CAPH gives it an IPv4 address whatever the spec says, and so do we in a cluster that CAPH made.
func PublicNetwork(machine *infrav1.HCloudMachine, hetzner *infrav1.HetznerCluster) infrav1.PublicNetworkSpec {
	public := machine.Spec.Public()
	if !public.EnableIPv4 && !hetzner.Spec.HCloudNetwork.Enabled {
		public.EnableIPv4 = record.Of(hetzner).CreatedByCAPH
	}
	return public
}

// CheckUnsavedServer is for a machine that is Adopting and has no providerID. CAPH may have stopped between creating
// its server and saving that. Neither a name nor CAPH's labels prove whose a server is, so the user has to decide.
func CheckUnsavedServer(ctx context.Context, servers *hcloud.Table[*hcloud.Server], clusterName, machineName string) error {
	named, err := servers.Named(ctx, machineName)
	for _, server := range named {
		if server.Owner() == "" && labelling.HasCluster(server.Labels, clusterName) {
			return servers.AwaitFix(server, reconcile.Waitf(infrav1.NeedsReviewReason,
				"CAPH may have created server %q for this machine: if so, set spec.providerID to %s, or delete the server", server.Name, infrav1.CloudProviderID(server.ID)))
		}
	}
	return err
}
