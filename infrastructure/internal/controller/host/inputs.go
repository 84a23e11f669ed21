package host

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/userdata"
	"github.com/werft-capi/werft/internal/reconcile"
)

// maxHostname is the longest name that both Linux and the Node's hostname label take.
const maxHostname = 63

// inputs are what an install needs besides the host.
type inputs struct {
	system rescue.System
	// key is unset if there is to be no SSH after the install.
	key       credentials.KeyPair
	installer install.Installer
}

func (v *visit) gather(ctx context.Context) (inputs, error) {
	claim, spec := v.record.Claim, v.machine.Spec.InstallImage
	invalid := func(format string, args ...any) (inputs, error) {
		return inputs{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, format, args...).RetryAfter(v.slowPoll())
	}
	if len(claim.Hostname) > maxHostname {
		return invalid("the hostname %q is longer than %d characters: use a shorter machine name, or the annotation %s",
			claim.Hostname, maxHostname, infrav1.ConstantHostnameAnnotation)
	}
	data, format, err := v.bootstrapData(ctx)
	if err != nil {
		return inputs{}, err
	}
	if data, err = userdata.Decode(data); err != nil {
		return invalid("%v", err)
	}
	in := inputs{system: rescue.System{Claim: claim.ID, Hostname: claim.Hostname, BootstrapData: data, PostInstallScript: spec.PostInstallScript}}
	if spec.ImageURLCommand == "" && format == "ignition" {
		return invalid("installimage sets up cloud-init, and the bootstrap data is Ignition: use format cloud-config, or an imageURLCommand")
	}
	if in.installer, err = install.NewInstaller(v.Options, "the machine's spec.installImage", spec); err != nil {
		return inputs{}, err
	}
	if v.sshOff() {
		return in, nil
	}
	if in.key, err = v.systemKey(ctx); err != nil {
		return inputs{}, err
	}
	in.system.AuthorizedKey = in.key.PublicKey()
	return in, nil
}

func (v *visit) bootstrapData(ctx context.Context) (data []byte, format string, err error) {
	waiting := reconcile.Waitf(infrav1.WaitingForBootstrapDataReason, "the Machine has no bootstrap data yet").RetryAfter(v.Poll)
	if v.owner == nil || v.owner.Spec.Bootstrap.DataSecretName == nil {
		return nil, "", waiting
	}
	secret, err := reconcile.Get(ctx, v.APIReader, v.owner.Namespace, *v.owner.Spec.Bootstrap.DataSecretName, &corev1.Secret{})
	if err != nil {
		return nil, "", err
	}
	if secret == nil || len(secret.Data["value"]) == 0 {
		return nil, "", waiting
	}
	return secret.Data["value"], string(secret.Data["format"]), nil
}

// redact makes a log of the install or of cloud-init fit to be shown.
func (v *visit) redact(ctx context.Context, log rescue.Log) (string, error) {
	if len(log) == 0 {
		return "", nil
	}
	data, _, err := v.bootstrapData(ctx)
	if reconcile.HasReason(err, infrav1.WaitingForBootstrapDataReason) {
		return "the log is withheld, since the bootstrap data that it may quote is no longer known", nil
	}
	if err != nil {
		return "", err
	}
	url := installimage.Normalize(v.machine.Spec.InstallImage).Image.URL
	return v.Redact(log, url, data), nil
}
