package machine

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
)

// adoptFromCAPH is the pass over a machine that CAPH left, until its server has the owner label. A
// deletion needs none: it goes by the providerID, or without one, by checkUnsaved.
func (v *visit) adoptFromCAPH(ctx context.Context) (ctrl.Result, error) {
	return v.Adopt(ctx, v.cluster, v.hcloud, []string{infrav1.ServerReadyCondition}, pass.Step(func() error {
		v.book = record.NewStore(v.client(), v.hcloud, infrav1.HCloudMachineFinalizer)
		return v.adopt(ctx)
	}))
}

func (v *visit) adopt(ctx context.Context) error {
	if v.machine == nil {
		return reconcile.Waitf(infrav1.WaitingForMachineReason, "no Machine has this HCloudMachine as its infrastructureRef")
	}
	if v.providerID() == "" {
		if err := v.checkUnsaved(ctx); err != nil {
			return err
		}
		return v.claim(ctx)
	}
	if err := v.open(ctx); err != nil {
		return err
	}
	server, err := v.find(ctx)
	switch {
	case err != nil:
		return err
	case server == nil:
		return reconcile.Waitf(infrav1.NeedsReviewReason, "the project has no server %s: delete the Machine", v.providerID())
	}
	if err := v.claim(ctx); err != nil {
		return err
	}
	if err := v.ensureLabels(ctx, server); err != nil {
		return err
	}
	// CAPH sets the providerID before it installs. Cluster API copies it once that is done.
	if v.hcloud.Spec.ImageURL != "" && v.machine.Spec.ProviderID == "" {
		return reconcile.Waitf(infrav1.NeedsReviewReason, "CAPH had not finished installing imageURL, so what is on the disk is not known: delete the Machine")
	}
	v.hcloud.Status.Initialization.Provisioned = new(true)
	// What these find shows in conditions of its own, and is no obstacle to the adoption.
	_ = pass.Report(v.hcloud, infrav1.ServerReadyCondition, running(server))
	_ = v.keep(ctx, server)
	return nil
}

// checkUnsaved is for a machine without a providerID. CAPH may have stopped between creating its server
// and saving that, but neither a name nor CAPH's labels prove whose a server is.
func (v *visit) checkUnsaved(ctx context.Context) error {
	if err := v.open(ctx); err != nil {
		return err
	}
	namesakes, err := v.project.Servers().Named(ctx, v.hcloud.Name)
	if err != nil {
		return err
	}
	for _, server := range namesakes {
		if v.mayBeCAPHs(server) {
			return v.project.Servers().AwaitFix(server, reconcile.Waitf(infrav1.NeedsReviewReason,
				"CAPH may have created server %q for this machine: if so, set spec.providerID to %s, or delete the server", server.Name, infrav1.CloudProviderID(server.ID)))
		}
	}
	return nil
}

func (v *visit) mayBeCAPHs(server *hcloud.Server) bool {
	return server.Owner() == "" && server.Labels[labelling.ClusterKey(v.hetzner.Name)] == infrav1.ClusterLabelValue
}

// publicNetwork returns the public addresses that the server is to have.
func (v *visit) publicNetwork() infrav1.PublicNetworkSpec {
	public := v.hcloud.Spec.Public()
	if !public.EnableIPv4 && !v.hetzner.Spec.HCloudNetwork.Enabled {
		public.EnableIPv4 = record.Of(v.hetzner).CreatedByCAPH
	}
	return public
}
