package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	day = 24 * time.Hour
	// defaultValidityDays is how long kubeadm's certificates last.
	defaultValidityDays = 365
	// renewalTurn is how long the other hosts wait for one that has begun a renewal. The job ends sooner.
	renewalTurn = time.Hour
	// startWindow is the part of a turn in which the job can start and still end in time.
	startWindow = 10 * time.Minute
	// renewalRetry is the time between two attempts, each of which may restart the control plane.
	renewalRetry = day
	// lastChance is the time before the expiry from which a short outage is better than waiting for unhealthy machines.
	lastChance = 7 * day
)

var (
	certificatesRenewed  = reconcile.Event{Reason: "CertificatesRenewed", Action: "RenewCertificates"}
	certificatesExpiring = reconcile.Event{Reason: infrav1.CertificatesExpiringReason, Action: "RenewCertificates", Warning: true}
)

// certificateRenewer renews the certificates of a control plane host in place. Cluster API only replaces the Machine,
// which takes a spare host. All that it must remember is in two annotations of the Machine.
type certificateRenewer struct {
	*scope
	ssh    *hostaccess.SSH
	runner reconcile.Runner
	// turns keeps two workers from each seeing that no other host is renewing.
	turns   *sync.Mutex
	options install.Options
}

// ensure returns when to look again, or zero for a host without such certificates. Trouble with them does not harm the
// Node yet, so it shows in a condition of its own.
func (c certificateRenewer) ensure(ctx context.Context) time.Duration {
	if c.Owner == nil || c.Cluster == nil || !util.IsControlPlaneMachine(c.Owner) || certificatesExpiry(c.Owner).IsZero() || !c.Owner.DeletionTimestamp.IsZero() {
		conditions.Delete(c.host, infrav1.CertificatesCurrentCondition)
		return 0
	}
	before := conditions.GetReason(c.host, infrav1.CertificatesCurrentCondition)
	result, err := c.renewIfDue(ctx)
	reconcile.SetCondition(c.host, infrav1.CertificatesCurrentCondition, result, err)
	if reconcile.HasReason(err, infrav1.CertificatesExpiringReason) && before != infrav1.CertificatesExpiringReason {
		certificatesExpiring.Emit(c.runner.Recorder, c.host, "%v", err)
	}
	next, err := reconcile.ToControllerResult(result, err)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to check the certificates")
		return c.options.SlowPoll()
	}
	return cmp.Or(next.RequeueAfter, c.options.IdlePoll())
}

// certificatesExpiry returns the expiry that Cluster API goes by, or zero. It copies the annotation to status.
func certificatesExpiry(machine *clusterv1.Machine) time.Time {
	if annotated := annotatedTime(machine, clusterv1.MachineCertificatesExpiryDateAnnotation); !annotated.IsZero() {
		return annotated
	}
	return machine.Status.CertificatesExpiryDate.Time
}

func annotatedTime(machine *clusterv1.Machine, key string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, machine.Annotations[key]) // The zero value reports the error.
	return parsed
}

// renewalLead returns how long before their expiry certificates are renewed: when three quarters of the time until
// the control plane would replace the Machine have passed. controlPlane may be nil.
func renewalLead(controlPlane *controlplanev1.KubeadmControlPlane) time.Duration {
	spec := &cmp.Or(controlPlane, &controlplanev1.KubeadmControlPlane{}).Spec
	validity := time.Duration(cmp.Or(spec.KubeadmConfigSpec.ClusterConfiguration.CertificateValidityPeriodDays, defaultValidityDays)) * day
	rollout := time.Duration(spec.Rollout.Before.CertificatesExpiryDays) * day
	return rollout + (validity-rollout)/4
}

func (c certificateRenewer) renewIfDue(ctx context.Context) (reconcile.Result, error) {
	controlPlane, err := lookup.KubeadmControlPlane(ctx, c.runner.APIReader, c.Cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	dueUntil := c.runner.Clock.Now().Add(renewalLead(controlPlane))
	if certificatesExpiry(c.Owner).After(dueUntil) {
		return reconcile.Result{}, c.patchOwner(ctx, func(m *clusterv1.Machine) { delete(m.Annotations, infrav1.RenewingCertificatesAnnotation) })
	}
	if c.record.Claim.NoSSH() {
		return reconcile.Result{}, c.cannotRenew("noSSHAfterInstallImage is set")
	}
	session, err := c.ssh.ConnectSystem(ctx)
	if err != nil {
		return reconcile.Result{}, c.cannotRenew(install.StableText(err))
	}
	defer session.Close()
	began, job := annotatedTime(c.Owner, infrav1.RenewingCertificatesAnnotation), rescue.JobStatus{}
	if !began.IsZero() {
		job, err = session.Status(ctx, rescue.RenewalJob(began))
	}
	found, readErr := session.Certificates(ctx)
	switch err := cmp.Or(err, readErr); {
	case err != nil:
		return reconcile.Result{}, c.cannotRenew(install.StableText(err))
	case job.State == rescue.Running:
		return c.renewing(), nil
	case job.State == rescue.Succeeded && found.Expiry.After(dueUntil):
		return reconcile.Result{}, c.finish(ctx, found.Expiry)
	case job.State == rescue.NotStarted && c.runner.Clock.Since(began) < startWindow:
		return c.startJob(ctx, session, began)
	case c.runner.Clock.Since(began) < renewalRetry:
		return reconcile.Result{}, c.cannotRenew(fmt.Sprintf("%s. This is tried once a day, or at once if you remove the Machine's annotation %s",
			renewalFailure(job), infrav1.RenewingCertificatesAnnotation))
	case len(found.Missing) > 0:
		return reconcile.Result{}, c.cannotRenew(fmt.Sprintf("the host lacks %.200s", strings.Join(found.Missing, " and ")))
	default:
		return c.start(ctx, session)
	}
}

func renewalFailure(job rescue.JobStatus) string {
	switch job.State {
	case rescue.NotStarted:
		return "the renewal could not be started, or the host has rebooted since"
	case rescue.Succeeded:
		return "kubeadm's new certificates are due again already, so check the host's clock, and the control plane's certificatesExpiryDays"
	default:
		return fmt.Sprintf("%s failed: %s", cmp.Or(job.Stage, "the renewal"), rescue.LastLine(job.Log.Redact()))
	}
}

func (c certificateRenewer) renewing() reconcile.Result {
	return reconcile.InProgress(infrav1.RenewingCertificatesReason, "renewing the certificates and restarting the control plane's pods", c.options.Poll)
}

func (c certificateRenewer) cannotRenew(why string) error {
	return reconcile.Waitf(infrav1.CertificatesExpiringReason,
		"the control plane's certificates expire on %s, and cannot be renewed in place: %s. Correct that, or add a spare host and have Machine %s replaced. "+
			"Or run kubeadm certs renew all, restart the static pods, and put the new expiry into the Machine's annotation %s",
		certificatesExpiry(c.Owner).UTC().Format(time.DateOnly), why, c.Owner.Name, clusterv1.MachineCertificatesExpiryDateAnnotation).RetryAfter(c.options.RetryPoll())
}

// start saves the intent, which names the job, and then starts that.
func (c certificateRenewer) start(ctx context.Context, session *rescue.Session) (reconcile.Result, error) {
	now := c.runner.Clock.Now()
	if err := c.takeTurn(ctx, now); err != nil {
		return reconcile.Result{}, err
	}
	return c.startJob(ctx, session, now)
}

// startJob can be repeated within a turn. Taking a new turn for each try would keep the other hosts from theirs.
func (c certificateRenewer) startJob(ctx context.Context, session *rescue.Session, began time.Time) (reconcile.Result, error) {
	if err := session.Start(ctx, rescue.RenewCertificates(session.BootID, began)); err != nil && !errors.Is(err, rescue.ErrInterrupted) {
		return reconcile.Result{}, c.cannotRenew(install.StableText(err))
	}
	return c.renewing(), nil
}

// takeTurn annotates the Machine, once the rest of the control plane can do without this host for a moment.
func (c certificateRenewer) takeTurn(ctx context.Context, now time.Time) error {
	c.turns.Lock()
	defer c.turns.Unlock()
	var machines clusterv1.MachineList
	err := c.runner.APIReader.List(ctx, &machines, client.InNamespace(c.Owner.Namespace),
		client.MatchingLabels{clusterv1.ClusterNameLabel: c.Cluster.Name}, client.HasLabels{clusterv1.MachineControlPlaneLabel})
	if err != nil {
		return fmt.Errorf("listing the control plane's Machines: %w", err)
	}
	if wait := checkTurn(c.Owner, machines.Items, now); wait != nil {
		return wait.RetryAfter(c.options.SlowPoll())
	}
	return c.patchOwner(ctx, func(m *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.RenewingCertificatesAnnotation, now.UTC().Format(time.RFC3339))
	})
}

// checkTurn returns a WaitError while another Machine of the control plane is renewing or is not healthy, or while
// etcd lacks its third member, as in a rollout without a spare host.
func checkTurn(own *clusterv1.Machine, controlPlane []clusterv1.Machine, now time.Time) *reconcile.WaitError {
	expiry, members := certificatesExpiry(own), 0
	for i := range controlPlane {
		if controlPlane[i].Status.NodeRef.IsDefined() {
			members++
		}
	}
	for i := range controlPlane {
		switch other := &controlPlane[i]; {
		case other.Name == own.Name:
		case now.Sub(annotatedTime(other, infrav1.RenewingCertificatesAnnotation)) < renewalTurn:
			return reconcile.Waitf(infrav1.RenewingCertificatesReason, "waiting while Machine %s renews its certificates", other.Name)
		case expiry.Sub(now) <= lastChance:
		case members == 2 && !other.Status.NodeRef.IsDefined():
			return reconcile.Waitf(infrav1.CertificatesExpiringReason,
				"the control plane's certificates expire on %s, and are renewed once Machine %s has joined, since etcd needs both of its two members: see that it gets a host",
				expiry.UTC().Format(time.DateOnly), other.Name)
		case isUnhealthyMember(other):
			return reconcile.Waitf(infrav1.CertificatesExpiringReason,
				"the control plane's certificates expire on %s, and are renewed once Machine %s is healthy: repair or delete it", expiry.UTC().Format(time.DateOnly), other.Name)
		}
	}
	return nil
}

// isUnhealthyMember is false for a Machine that has not joined, such as one that waits for a spare host.
func isUnhealthyMember(machine *clusterv1.Machine) bool {
	healthy := machine.DeletionTimestamp.IsZero() && conditions.IsTrue(machine, clusterv1.MachineNodeReadyCondition)
	for _, conditionType := range []string{
		controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition, controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition,
	} {
		healthy = healthy && (!conditions.Has(machine, conditionType) || conditions.IsTrue(machine, conditionType))
	}
	return machine.Status.NodeRef.IsDefined() && !healthy
}

// finish tells Cluster API the new expiry, and ends the turn. The Machine's annotation outranks its KubeadmConfig's.
func (c certificateRenewer) finish(ctx context.Context, expiry time.Time) error {
	text := expiry.UTC().Format(time.RFC3339)
	err := c.patchOwner(ctx, func(m *clusterv1.Machine) {
		m.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation] = text
		delete(m.Annotations, infrav1.RenewingCertificatesAnnotation)
	})
	if err == nil {
		ctrl.LoggerFrom(ctx).Info("Renewed the control plane's certificates", "expiry", text)
		certificatesRenewed.Emit(c.runner.Recorder, c.host, "The control plane's certificates now expire at %s", text)
	}
	return err
}

func (c certificateRenewer) patchOwner(ctx context.Context, edit func(*clusterv1.Machine)) error {
	return reconcile.Patch(ctx, c.runner.Client, c.Owner, edit)
}
