// Package machineadoption takes over an HCloudMachine that CAPH has reconciled, by labelling its server.
package machineadoption

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/resource/server"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Adopt is done once the machine has its record, and its server the owner label. Only then does it return that
// server, if there is one. A deletion needs no adoption: it goes by the providerID, or by caph.CheckUnsavedServer.
func Adopt(ctx context.Context, s *server.Scope, projects access.Projects) (found *hcloud.Server, result reconcile.Result, err error) {
	if err := server.Open(ctx, s, projects); err != nil {
		return nil, result, err
	}
	if s.ProviderID() == "" {
		err = caph.CheckUnsavedServer(ctx, s.Project.Servers(), s.Hetzner.Name, s.HCloudMachine.Name)
	} else if found, err = server.Find(ctx, s); found == nil && err == nil {
		err = reconcile.Waitf(infrav1.NeedsReviewReason, "the project has no server %s: delete the Machine", s.ProviderID())
	}
	if err != nil {
		return nil, result, err
	}
	if err := server.SaveOwner(ctx, s); err != nil || found == nil {
		return nil, result, err
	}
	if result, err = server.EnsureLabels(ctx, s, found); err != nil || !result.Done() {
		return nil, result, err
	}
	// CAPH sets the providerID before it installs. Cluster API copies it once that is done.
	if s.HCloudMachine.Spec.ImageURL != "" && s.Machine.Spec.ProviderID == "" {
		return nil, result, reconcile.Waitf(infrav1.NeedsReviewReason, "CAPH had not finished installing imageURL, so what is on the disk is not known: delete the Machine")
	}
	return found, result, nil
}
