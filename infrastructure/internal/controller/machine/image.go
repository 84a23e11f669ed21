package machine

import (
	"context"

	"golang.org/x/crypto/ssh"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/internal/reconcile"
)

// placeholderImage is what a server with an imageURL is ordered with. It never boots.
const placeholderImage = "ubuntu-24.04"

func (v *visit) fillImage(ctx context.Context, order *hcloud.ServerSpec, serverType *hcloud.ServerType) (err error) {
	name := v.hcloud.Spec.ImageName
	if v.hcloud.Spec.ImageURL != "" {
		// What the install will need is checked before a server is paid for.
		if !order.IPv4 {
			return reconcile.Waitf(infrav1.InvalidConfigurationReason, "imageURL is installed over the server's public IPv4 address: set publicNetwork.enableIPv4")
		}
		if _, err := v.imageCommand(); err != nil {
			return err
		}
		if _, err := v.rescueKeyID(ctx); err != nil {
			return err
		}
		name, order.Stopped = placeholderImage, true
		order.Labels[infrav1.ImageInstallLabel] = infrav1.ImageInstallPending
	}
	order.ImageID, err = v.project.Image(ctx, name, serverType.Architecture)
	return err
}

func (v *visit) imageCommand() (install.Installer, error) {
	spec := infrav1.InstallImage{Image: infrav1.Image{URL: v.hcloud.Spec.ImageURL}, ImageURLCommand: v.hcloud.Spec.ImageURLCommand}
	return install.NewInstaller(v.ImageURL, "spec", spec)
}

func (v *visit) rescueKey(ctx context.Context) (credentials.KeyPair, error) {
	key, err := v.Projects.Secrets.KeyPair(ctx, v.hcloud.Namespace, v.hetzner.Spec.SSHKeys.RobotRescueSecretRef, credentials.RescueKeyField)
	if holds, _ := reconcile.Split(err); len(holds) > 0 {
		return key, holds[0].RetryAfter(v.project.Timing().RecheckInterval) // The Secret is not watched.
	}
	return key, err
}

// rescueKeyID goes by fingerprint alone: a key of the same name may be another.
func (v *visit) rescueKeyID(ctx context.Context) (int64, error) {
	key, err := v.rescueKey(ctx)
	if err != nil {
		return 0, err
	}
	fingerprint := ssh.FingerprintLegacyMD5(key.PublicKey())
	ids, err := v.project.SSHKeys(ctx, []infrav1.SSHKey{{Name: fingerprint, Fingerprint: fingerprint}})
	if reconcile.HasReason(err, infrav1.SSHKeyNotFoundReason) {
		return 0, reconcile.Waitf(infrav1.SSHKeyNotFoundReason, "the project lacks the public key of %s (%s): upload it", credentials.RescueKeyField, fingerprint).
			RetryAfter(v.project.Timing().RecheckInterval)
	}
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}
