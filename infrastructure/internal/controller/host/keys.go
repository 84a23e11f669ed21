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
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

// The key that a host lets in is kept in a Secret of its machine's. Without that copy, a user who
// replaces the key would lock the provider out before it could install the new one.
func (v *visit) keptKeyName() string { return v.record.Claim.Machine + "-ssh-access" }

func (v *visit) keptKey(ctx context.Context) (credentials.KeyPair, error) {
	ref := infrav1.SSHSecretRef{Name: v.keptKeyName(), Key: infrav1.SSHSecretKeyRef{PrivateKey: corev1.SSHAuthPrivateKey}}
	return v.Secrets.KeyPair(ctx, v.host.Namespace, ref, "nothing")
}

func (v *visit) keepKey(ctx context.Context, key credentials.KeyPair) error {
	owner := metav1.OwnerReference{APIVersion: infrav1.GroupVersion.String(), Kind: machineKind, Name: v.machine.Name, UID: v.machine.UID}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: v.host.Namespace, Name: v.keptKeyName(), OwnerReferences: []metav1.OwnerReference{owner}},
		Type:       corev1.SecretTypeSSHAuth,
		Data:       map[string][]byte{corev1.SSHAuthPrivateKey: []byte(key.PEM + "\n")},
	}
	existing, err := reconcile.Get(ctx, v.APIReader, secret.Namespace, secret.Name, &corev1.Secret{})
	switch {
	case err != nil:
	case existing == nil:
		err = v.Client.Create(ctx, secret)
	case slices.ContainsFunc(existing.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == owner.Kind && ref.Name == owner.Name }):
		secret.ResourceVersion = existing.ResourceVersion
		err = v.Client.Update(ctx, secret)
	default:
		return reconcile.Waitf(infrav1.OwnershipConflictReason, "Secret %s is not the machine's, which needs that name: rename it", secret.Name).RetryAfter(v.slowPoll())
	}
	if err != nil {
		return fmt.Errorf("saving Secret %s: %w", secret.Name, err)
	}
	return nil
}

// ensureKey makes the host let in the key that is in the Secret. Trouble with that does not harm the
// Node, so it shows in a condition of its own.
func (v *visit) ensureKey(ctx context.Context) error {
	if v.sshOff() {
		return nil
	}
	current, err := v.systemKey(ctx)
	if claim := v.record.Claim; err == nil && (claim.AuthorizedKey != current.Fingerprint() || len(claim.System.HostKeys) == 0) {
		err = v.rotateKey(ctx, current)
	}
	if err == nil {
		err = v.revokeRescueKey(ctx, current)
	}
	if err == nil {
		v.setCondition(infrav1.SSHKeyCurrentCondition, true, infrav1.SSHKeyAuthorizedReason, "")
		return nil
	}
	waiting, known := errors.AsType[*reconcile.WaitError](err)
	if !known {
		waiting = reconcile.Waitf(infrav1.HostUnreachableReason, "the key could not be checked or installed: %v", err)
	}
	v.setCondition(infrav1.SSHKeyCurrentCondition, false, waiting.Reason, waiting.Message)
	return pass.Again(5 * v.slowPoll())
}

// rotateKey revokes the old key only over a login with the new one.
func (v *visit) rotateKey(ctx context.Context, current credentials.KeyPair) error {
	old, err := v.keptKey(ctx)
	if err != nil && !reconcile.HasReason(err, infrav1.SecretNotFoundReason) {
		return err
	}
	rotating := err == nil && old.Fingerprint() != current.Fingerprint()

	session, err := v.dialSystemWith(ctx, current)
	if errors.Is(err, rescue.ErrLogin) && rotating {
		if err = v.authorize(ctx, old, current); err == nil {
			session, err = v.dialSystemWith(ctx, current)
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
		keyRotated.Emit(v.Recorder, v.host, "Key %s has replaced %s", current.Fingerprint(), old.Fingerprint())
	}
	if err := v.keepKey(ctx, current); err != nil {
		return err
	}
	v.record.Claim.AuthorizedKey = current.Fingerprint()
	return nil
}

// revokeRescueKey removes the rescue key from a running system, once. An imageURLCommand may have copied it
// there, and so has installimage on a host that was adopted.
func (v *visit) revokeRescueKey(ctx context.Context, current credentials.KeyPair) error {
	key, err := v.rescueKey(ctx)
	if _, unusable := errors.AsType[*reconcile.WaitError](err); unusable {
		return nil // A provisioned host does not need it.
	}
	claim := v.record.Claim
	if err != nil || key.Fingerprint() == current.Fingerprint() || key.Fingerprint() == claim.RevokedKey {
		return err
	}
	session, err := v.dialSystemWith(ctx, current)
	if err != nil {
		return err
	}
	defer session.Close()
	if err := session.Revoke(ctx, key.PublicKey()); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("The installed system no longer lets the rescue key in", "fingerprint", key.Fingerprint())
	claim.RevokedKey = key.Fingerprint()
	return nil
}

func (v *visit) authorize(ctx context.Context, old, current credentials.KeyPair) error {
	session, err := v.dialSystemWith(ctx, old)
	if err != nil {
		return err
	}
	defer session.Close()
	return session.Authorize(ctx, current.PublicKey())
}
