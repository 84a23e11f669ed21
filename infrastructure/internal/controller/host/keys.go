package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

var keyRotated = reconcile.Event{Reason: "SSHKeyRotated", Action: "RotateKey"}

// keyRotator makes the installed system let in the key that is in the machine's Secret, and no earlier one.
type keyRotator struct {
	*scope
	ssh     *hostaccess.SSH
	runner  reconcile.Runner
	options install.Options
}

// ensure reports whether the system's keys are as they should be. Trouble with that does not harm the Node, so it
// shows in a condition of its own.
func (k keyRotator) ensure(ctx context.Context) bool {
	current, err := k.ssh.SystemKey(ctx)
	if claim := k.record.Claim; err == nil && (claim.AuthorizedKey != current.Fingerprint() || len(claim.System.HostKeys) == 0) {
		err = k.rotate(ctx, current)
	}
	if err == nil {
		err = k.revokeRescueKey(ctx, current)
	}
	switch wait, known := errors.AsType[*reconcile.WaitError](err); {
	case err == nil:
		setCondition(k.host, infrav1.SSHKeyCurrentCondition, metav1.ConditionTrue, infrav1.SSHKeyAuthorizedReason, "")
	case known:
		setCondition(k.host, infrav1.SSHKeyCurrentCondition, metav1.ConditionFalse, wait.Reason, wait.Message)
	default:
		setCondition(k.host, infrav1.SSHKeyCurrentCondition, metav1.ConditionFalse, infrav1.HostUnreachableReason, "the key could not be checked or installed: "+install.StableText(err))
	}
	return err == nil
}

// rotate revokes the old key only over a login with the new one.
func (k keyRotator) rotate(ctx context.Context, current credentials.KeyPair) error {
	old, err := k.ssh.KeptKey(ctx)
	if err != nil && !reconcile.HasReason(err, infrav1.SecretNotFoundReason) {
		return err
	}
	rotating := err == nil && old.Fingerprint() != current.Fingerprint()

	session, err := k.ssh.ConnectSystemWith(ctx, current)
	if errors.Is(err, rescue.ErrLogin) && rotating {
		if err = k.withLogin(ctx, old, func(session *rescue.Session) error { return session.Authorize(ctx, current.PublicKey()) }); err == nil {
			session, err = k.ssh.ConnectSystemWith(ctx, current)
		}
	}
	if err != nil {
		return err
	}
	defer session.Close()
	if rotating {
		if err := session.Revoke(ctx, old.PublicKey()); err != nil {
			return err
		}
		ctrl.LoggerFrom(ctx).Info("Replaced the installed system's SSH key", "old", old.Fingerprint(), "new", current.Fingerprint())
		keyRotated.Emit(k.runner.Recorder, k.host, "Key %s has replaced %s", current.Fingerprint(), old.Fingerprint())
	}
	if err := k.keep(ctx, current); err != nil {
		return err
	}
	k.record.Claim.AuthorizedKey = current.Fingerprint()
	return nil
}

// revokeRescueKey removes the rescue key from a running system, once. An imageURLCommand may have copied it
// there, and so has installimage on a host that was adopted.
func (k keyRotator) revokeRescueKey(ctx context.Context, current credentials.KeyPair) error {
	key, err := k.ssh.RescueKey(ctx)
	if _, unusable := errors.AsType[*reconcile.WaitError](err); unusable {
		return nil // A provisioned host does not need it.
	}
	if err != nil || key.Fingerprint() == current.Fingerprint() || key.Fingerprint() == k.record.Claim.RevokedKey {
		return err
	}
	if err := k.withLogin(ctx, current, func(session *rescue.Session) error { return session.Revoke(ctx, key.PublicKey()) }); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("The installed system no longer lets the rescue key in", "fingerprint", key.Fingerprint())
	k.record.Claim.RevokedKey = key.Fingerprint()
	return nil
}

func (k keyRotator) withLogin(ctx context.Context, key credentials.KeyPair, work func(*rescue.Session) error) error {
	session, err := k.ssh.ConnectSystemWith(ctx, key)
	if err != nil {
		return err
	}
	defer session.Close()
	return work(session)
}

// keep saves a copy of the key that the installed system lets in, in a Secret that the machine owns.
func (k keyRotator) keep(ctx context.Context, key credentials.KeyPair) error {
	owner := metav1.OwnerReference{APIVersion: infrav1.GroupVersion.String(), Kind: hostrecord.MachineKind, Name: k.Machine.Name, UID: k.Machine.UID}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: k.host.Namespace, Name: k.ssh.KeptKeyName(), OwnerReferences: []metav1.OwnerReference{owner}},
		Type:       corev1.SecretTypeSSHAuth,
		Data:       map[string][]byte{corev1.SSHAuthPrivateKey: []byte(key.PEM + "\n")},
	}
	existing, err := reconcile.Get(ctx, k.runner.APIReader, secret.Namespace, secret.Name, &corev1.Secret{})
	switch {
	case err != nil:
	case existing == nil:
		err = k.runner.Client.Create(ctx, secret)
	case slices.ContainsFunc(existing.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == owner.Kind && ref.Name == owner.Name }):
		secret.ResourceVersion = existing.ResourceVersion
		err = k.runner.Client.Update(ctx, secret)
	default:
		return reconcile.Waitf(infrav1.OwnershipConflictReason, "Secret %s is not the machine's, which needs that name: rename it", secret.Name).RetryAfter(k.options.SlowPoll())
	}
	if err != nil {
		return fmt.Errorf("saving Secret %s: %w", secret.Name, err)
	}
	return nil
}
