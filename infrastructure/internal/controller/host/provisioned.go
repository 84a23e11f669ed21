package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

// provisionedHandler looks after a host that is its machine's node.
type provisionedHandler struct {
	*scope
	ssh      *hostaccess.SSH
	robot    hostaccess.Robot
	verifier verifier
	reboots  rebooter
	keys     keyRotator
	options  install.Options
}

// maintain handles state Provisioned. It contacts neither Robot nor the host unless something has changed.
func (h provisionedHandler) maintain(ctx context.Context) (result outcome, _ error) {
	if err := h.record.CompleteClaim(h.Consumer, h.options.SlowPoll()); err != nil {
		return outcome{}, err
	}
	if h.record.Server.Datacenter == "" {
		// With the server's address known, an outage of Robot is no fault of the host's.
		if err := h.completeServer(ctx); err != nil && h.record.Server.IPv4 == "" {
			return outcome{}, err
		} else if err != nil {
			result.requeueAfter = h.options.IdlePoll()
		}
	}
	if metav1.HasAnnotation(h.host.ObjectMeta, infrav1.RebootAnnotation) {
		return enter(infrav1.HostRebooting)
	}
	if !h.record.Claim.NoSSH() && !h.keys.ensure(ctx) {
		result.requeueAfter = h.options.RetryPoll()
	}
	return result, nil
}

// completeServer asks Robot for what the record of an adopted or restored host lacks. An IPv6 address that is on
// record stays until the release: it is the one that a load balancer has as its target.
func (h provisionedHandler) completeServer(ctx context.Context) error {
	chosen := h.record.Server.IPv6
	server, err := h.robot.ReadIntoRecord(ctx)
	h.record.Server.IPv6 = cmp.Or(chosen, h.record.Server.IPv6)
	if claim := h.record.Claim; h.checker.HostnameIsConstant() && server.Name == infrav1.HostnamePrefix+claim.Machine {
		claim.Hostname = server.Name // It was installed before the annotation asked for a constant one.
	}
	return err
}

// reboot handles state Rebooting, which serves the reboot annotation. A new value of that escalates the reboot.
func (h provisionedHandler) reboot(ctx context.Context) (outcome, error) {
	reboot, plan := h.record.Claim.Reboot, rebootPlan{goal: "rebooting", connect: h.ssh.ConnectSystem}
	request, requested := h.host.Annotations[infrav1.RebootAnnotation]
	if reboot == nil {
		return h.planReboot(ctx, request)
	}
	back, seen, err := h.isBack(ctx, reboot)
	switch {
	case back:
		h.record.ConsumeAnnotation(infrav1.RebootAnnotation, request)
		return enter(infrav1.HostProvisioned)
	case !requested:
		return enter(infrav1.HostProvisioned)
	case err != nil:
		return outcome{}, err
	case request != reboot.Request:
		reboot.Request = request
		if reboot.SentAt != nil && reboot.Method != infrav1.RebootByHardware {
			return escalate(reboot, plan.goal, seen), nil
		}
	}
	return h.reboots.advance(ctx, plan, seen)
}

// planReboot puts the gentlest reboot that can work on record.
func (h provisionedHandler) planReboot(ctx context.Context, request string) (outcome, error) {
	claim := h.record.Claim
	claim.Reboot = &infrav1.HostReboot{Method: infrav1.RebootByHardware, FromNodeBootID: nodeBootID(h.Owner), Request: request}
	if !claim.NoSSH() {
		claim.Reboot.Method = infrav1.RebootBySoftware
		if session, err := h.ssh.ConnectSystem(ctx); err == nil {
			session.Close()
			claim.Reboot.Method = infrav1.RebootBySSH
		}
		claim.Reboot.FromBootID = claim.System.BootID
	}
	return inProgress("rebooting by %s", claim.Reboot.Method)
}

// isBack reports whether the host or its Node shows a new boot ID, and otherwise what was seen instead.
func (h provisionedHandler) isBack(ctx context.Context, reboot *infrav1.HostReboot) (back bool, seen string, _ error) {
	switch now := nodeBootID(h.Owner); {
	case reboot.FromNodeBootID != "" && now != "" && now != reboot.FromNodeBootID && reboot.SentAt != nil:
		return true, "", nil
	case h.record.Claim.NoSSH():
		// Without a Node, nothing could ever tell.
		return reboot.FromNodeBootID == "" && reboot.SentAt != nil, "the Node has not reported a new boot", nil
	case reboot.SentAt == nil && reboot.FromBootID == "":
		return false, "", nil
	}
	session, err := h.ssh.ConnectSystem(ctx)
	if hostaccess.IsOtherSystem(err) {
		return false, err.Error(), h.verifier.verifyIfUnknown(ctx)
	}
	if err != nil {
		return false, install.StableText(err), nil
	}
	session.Close()
	return session.BootID != reboot.FromBootID, "the host has not gone down yet", nil
}

// nodeBootID returns the boot that the kubelet reports, which Cluster API copies to the Machine. owner may be nil.
func nodeBootID(owner *clusterv1.Machine) string {
	if owner == nil || owner.Status.NodeInfo == nil {
		return ""
	}
	return owner.Status.NodeInfo.BootID
}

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
