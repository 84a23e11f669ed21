package machine

import (
	"context"
	"errors"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/internal/reconcile"
)

// An image need not run SSH, so after a reboot only silence would say that the rescue system has gone. It is
// switched off instead, which Hetzner shows. The server is then labelled and started.

const switchingOff = "switching the rescue system off"

// leaveRescue is stepInRescue for a running server whose image has been written.
func (v *visit) leaveRescue(ctx context.Context, server *hcloud.Server, install *infrav1.ImageInstall, target rescue.Target) (string, error) {
	session, identity, err := v.identify(ctx, target)
	otherHostKey := errors.Is(err, rescue.ErrHostKey)
	if otherHostKey {
		target.HostKeys = nil // It is only asked whether it is a rescue system.
		session, identity, err = v.identify(ctx, target)
	}
	if err == nil {
		defer session.Close()
	}
	switch {
	case (err == nil && !identity.Rescue) || (otherHostKey && errors.Is(err, rescue.ErrLogin)):
		return "", v.markInstalled(ctx, server) // It has been rebooted into the image.
	case err != nil && install.RebootSent:
		return rescueSilent, nil
	case err != nil:
	case otherHostKey || install.Rescue == nil || identity.BootID != install.Rescue.BootID:
		return "the server has been booted into another rescue system: reboot it", nil
	default:
		if err := session.PowerOff(ctx); err != nil {
			return switchingOff + ": " + err.Error(), nil
		}
	}
	// No action tells when it is off. It is read at each poll at first, and less often as the wait goes on.
	maxAge := min(max(v.ImageURL.Poll, time.Since(install.Since.Time)/3), v.project.Timing().MaxReadAge)
	_ = v.project.Servers().ReadWithin(server, maxAge) // Its outcome wakes the machine.
	return switchingOff, nil
}

func (v *visit) markInstalled(ctx context.Context, server *hcloud.Server) error {
	return pass.Outcome(v.project.Servers().SetLabels(ctx, server, labelling.Merge(server.Labels, hcloud.Labels{infrav1.ImageInstallLabel: infrav1.ImageInstallDone}, nil)))
}

// checkBootsImage returns a hold if starting the server would not start the image.
func (v *visit) checkBootsImage(server *hcloud.Server) error {
	if server.Off() && server.RescueEnabled {
		return v.project.Servers().AwaitFix(server, reconcile.Waitf(infrav1.InstallingImageReason, "the image is installed, and the server would boot the rescue system: disable that at Hetzner"))
	}
	return nil
}
