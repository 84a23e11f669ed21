package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
)

// awaitClaim starts work once a machine and the host name each other.
func (v *visit) awaitClaim(ctx context.Context) (outcome, error) {
	switch {
	case v.host.Consumer() == "":
		if withheld := pool.Withheld(v.host); withheld != nil {
			return outcome{}, withheld
		}
		if err := v.checkRivals(ctx); err != nil || v.record.Review == nil {
			return outcome{}, err
		}
		return outcome{}, v.reviewHold()
	case v.machine.ServerID() == v.host.Spec.ServerID:
		v.beginClaim()
		v.record.Review = nil // The use that was found may be this very machine's.
		return v.takeAsProvisioned()
	case !v.machine.DeletionTimestamp.IsZero() || !v.host.DeletionTimestamp.IsZero() || v.machine.Spec.ProviderID != "":
		v.dropConsumer()
		return working("letting go of a claim that was never used")
	case v.machine.HostName() == v.host.Name:
		v.beginClaim()
		v.record.Claim.Untouched = true
		return enter(infrav1.HostPreparing)
	default:
		return v.yieldToOtherHost(ctx)
	}
}

// yieldToOtherHost handles a machine that does not name this host: either not yet, or because a manager
// died while its claim on this one was in flight, and the next claimed another.
func (v *visit) yieldToOtherHost(ctx context.Context) (outcome, error) {
	if name := v.machine.HostName(); name != "" {
		other, err := reconcile.Get(ctx, v.APIReader, v.host.Namespace, name, &infrav1.HetznerBareMetalHost{})
		if err != nil {
			return outcome{}, err
		}
		if other != nil && other.Consumer() == v.machine.Name {
			v.dropConsumer()
		}
	}
	return working("waiting for HetznerBareMetalMachine %s to confirm its claim", v.machine.Name)
}

func (v *visit) beginClaim() {
	v.record.Claim = &infrav1.HostClaim{ID: strings.ToLower(rand.Text()), Machine: v.host.Spec.ConsumerRef.Name}
	if v.machine != nil {
		v.record.Claim.Cluster = lookup.ClusterName(v.machine)
	}
}

// takeAsProvisioned accepts a system whose install is not on record. Its host key is pinned at first contact.
func (v *visit) takeAsProvisioned() (outcome, error) {
	claim := v.record.Claim
	claim.System, claim.Rescue, claim.Untouched = &infrav1.HostIdentity{}, nil, false
	if len(claim.Disks) == 0 {
		claim.Disks = disks.NamedIDs(v.host.Spec.RootDeviceHints)
	}
	return enter(infrav1.HostProvisioned)
}

// interrupt holds what outranks a state's own work. It returns nothing if the handler is to run.
func (v *visit) interrupt(ctx context.Context) (outcome, error) {
	claim, consumer := v.record.Claim, v.host.Consumer()
	if claim != nil && claim.Credentials != nil {
		v.noteCredentials()
	}
	switch {
	case v.wiping():
		return v.interruptWipe(ctx)
	case consumer == "" || v.record.State == infrav1.HostReleasing:
		return outcome{}, nil
	case v.machine == nil:
		return v.awaitMachine(ctx, consumer)
	case annotations.HasPaused(v.machine) || movingAway(v.machine):
		return outcome{}, reconcile.Waitf(clusterv1.PausedReason, "HetznerBareMetalMachine %s is paused", consumer).RetryAfter(v.slowPoll())
	case claim == nil:
		return outcome{}, nil
	case !v.machine.DeletionTimestamp.IsZero():
		return v.releaseUnlessAbandoned()
	case claim.System == nil && v.machine.Spec.ProviderID != "":
		// The record is older than the machine, as after a partial restore.
		return v.takeAsProvisioned()
	case claim.Untouched && v.record.Review != nil && (v.host.InMaintenance() || !v.host.DeletionTimestamp.IsZero() || reconcile.HasReason(v.checkRivals(ctx), infrav1.DuplicateServerReason)):
		return v.giveUpUntouched() // The machine can still take another host.
	case v.host.InMaintenance():
		return outcome{}, v.evict(ctx, infrav1.MaintenanceReason, "spec.maintenanceMode is on")
	case !v.host.DeletionTimestamp.IsZero():
		return outcome{}, v.evict(ctx, infrav1.WaitingForEvictionReason, "the host is being deleted")
	default:
		return outcome{}, nil
	}
}

func (v *visit) releaseUnlessAbandoned() (outcome, error) {
	switch abandoned, err := annotation.Bool(v.machine, infrav1.AbandonAnnotation); {
	case err != nil:
		return outcome{}, err
	case abandoned:
		return outcome{}, reconcile.Waitf(infrav1.MachineNotFoundReason, "HetznerBareMetalMachine %s is being abandoned", v.machine.Name).RetryAfter(v.Poll)
	default:
		return enter(infrav1.HostReleasing)
	}
}

// awaitMachine never releases a server by itself: during a move or a restore, a host may arrive before its
// machine. It does drop a claim on which no work has begun, since a deletion can overtake the machine's
// finalizer. consumerRef has a UID only until work begins, so one whose record was lost is kept.
func (v *visit) awaitMachine(ctx context.Context, name string) (outcome, error) {
	if result, err := v.followCAPHsClaim(ctx); err != nil || result != (outcome{}) {
		return result, err
	}
	release, err := annotation.Bool(v.host, infrav1.ReleaseAnnotation)
	claim := v.record.Claim
	switch {
	case err != nil:
		return outcome{}, err
	case claim == nil && (release || v.host.Spec.ConsumerRef.UID != ""):
		v.dropConsumer()
		return working("letting go of a claim that was never used")
	case claim != nil && claim.Untouched:
		return v.giveUpUntouched()
	case release:
		return enter(infrav1.HostReleasing)
	default:
		return outcome{}, reconcile.Waitf(infrav1.MachineNotFoundReason,
			"the host is claimed by HetznerBareMetalMachine %s, which does not exist. If it is gone for good, run: %s",
			name, kubectl.Annotate(v.host, infrav1.ReleaseAnnotation, "true"))
	}
}

// giveUpUntouched ends a claim that has done nothing to the server.
func (v *visit) giveUpUntouched() (outcome, error) {
	v.dropConsumer()
	return enter(infrav1.HostAvailable)
}

// evict asks for the Machine to be replaced, which drains its Node first, and returns the hold meanwhile.
func (v *visit) evict(ctx context.Context, reason, cause string) error {
	v.haltInstall(ctx)
	if v.owner == nil {
		return reconcile.Waitf(reason, "%s. Delete HetznerBareMetalMachine %s to release the host", cause, v.machine.Name).RetryAfter(v.slowPoll())
	}
	if !annotations.HasRemediateMachine(v.owner) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:""}}}`, clusterv1.RemediateMachineAnnotation)
		if err := v.Client.Patch(ctx, v.owner, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("marking Machine %s for replacement: %w", v.owner.Name, err)
		}
	}
	return reconcile.Waitf(reason, "%s. Machine %s is marked for its MachineHealthCheck to replace; without one, delete it", cause, v.owner.Name)
}

func (v *visit) awaitReplacement(ctx context.Context) (outcome, error) {
	why := cmp.Or(v.record.Claim.Failure, &infrav1.HostFailure{Reason: string(infrav1.HostFailed), Message: "provisioning failed"})
	return outcome{}, v.evict(ctx, why.Reason, why.Message)
}

func movingAway(obj client.Object) bool {
	_, moving := obj.GetAnnotations()[clusterctlv1.DeleteForMoveAnnotation]
	return moving
}

// leaving reports whether the host is being deleted and nobody is left to release it for.
func (v *visit) leaving() (bool, error) {
	if v.host.DeletionTimestamp.IsZero() {
		return false, nil
	}
	if orphaned := v.host.Consumer() != "" && v.machine == nil && v.record.State != infrav1.HostReleasing; orphaned || movingAway(v.host) {
		return true, nil
	}
	return annotation.Bool(v.host, infrav1.AbandonAnnotation)
}

// letGo lets the object go and leaves the server as it is.
func (v *visit) letGo(ctx context.Context) error {
	return reconcile.Patch(ctx, v.Client, reconcile.Copy(v.saved), removeFinalizers)
}

func (v *visit) checkRivals(ctx context.Context) error {
	all, err := pool.Read(ctx, v.Client)
	if err != nil {
		return err
	}
	machine := ""
	if v.record.Claim != nil {
		machine = v.record.Claim.Machine
	}
	if rival := all.Rival(v.host, machine); rival != nil {
		return rival
	}
	return nil
}

// noteCredentials follows the specs for as long as they exist. It fills in defaults as the API server
// would, so that the record's two copies agree.
func (v *visit) noteCredentials() {
	claim := v.record.Claim
	if v.infra == nil || (v.machine == nil && claim.Credentials == nil) {
		return
	}
	if claim.Credentials == nil {
		claim.Credentials = &infrav1.HostCredentials{}
	}
	refs := claim.Credentials
	refs.Robot, refs.Rescue = v.infra.Spec.HetznerSecretRef, v.infra.Spec.SSHKeys.RobotRescueSecretRef
	refs.Robot.Key.HetznerRobotUser = cmp.Or(refs.Robot.Key.HetznerRobotUser, "hetzner-robot-user")
	refs.Robot.Key.HetznerRobotPassword = cmp.Or(refs.Robot.Key.HetznerRobotPassword, "hetzner-robot-password")
	refs.Robot.Key.SSHKey = cmp.Or(refs.Robot.Key.SSHKey, "hcloud-ssh-key-name")
	if v.machine != nil {
		refs.System = v.machine.Spec.SSHSpec
		refs.System.PortAfterInstallImage = cmp.Or(refs.System.PortAfterInstallImage, sshPort)
	}
}

// completeClaim fills in what the claim takes from the machine's cluster.
func (v *visit) completeClaim() error {
	claim := v.record.Claim
	if claim.Credentials != nil && claim.Hostname != "" {
		return nil
	}
	if v.infra == nil || v.machine == nil {
		return reconcile.Waitf(infrav1.WaitingForClusterReason, "the Cluster or HetznerCluster of machine %s does not exist", claim.Machine).RetryAfter(v.slowPoll())
	}
	hostname, err := v.hostname()
	if invalid, is := errors.AsType[*reconcile.WaitError](err); is {
		return invalid.RetryAfter(v.slowPoll()) // A Cluster's annotations wake no host.
	}
	v.noteCredentials()
	claim.Cluster, claim.Hostname = v.cluster.Name, hostname
	return err
}
