// Package controller reconciles KubeadmConfigs into bootstrap data.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/secretcache"
)

// Annotations of a KubeadmConfig.
const (
	// StopOnPreCommandFailureAnnotation says whether a failed command ends the
	// boot. It also goes on a Cluster, and the controller sets it on a new one.
	StopOnPreCommandFailureAnnotation = "werft-capi.github.io/stop-on-pre-command-failure"
	// TokenIDAnnotation holds the ID of a token that is the controller's to
	// extend and revoke. It is saved with the token and removed after revocation.
	TokenIDAnnotation = "werft-capi.github.io/bootstrap-token-id"
)

// InitLocker lets exactly one control plane Machine run kubeadm init.
type InitLocker interface {
	// Lock returns an *initlock.DeniedError if machine has to wait.
	Lock(ctx context.Context, cluster *clusterv1.Cluster, machine *clusterv1.Machine) error
	// Unlock frees the lock of an initialised cluster, if machine may do so.
	Unlock(ctx context.Context, cluster *clusterv1.Cluster, machine *clusterv1.Machine) error
}

// +kubebuilder:rbac:groups=bootstrap.cluster.x-k8s.io,resources=kubeadmconfigs,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=bootstrap.cluster.x-k8s.io,resources=kubeadmconfigs/status,verbs=patch
// +kubebuilder:rbac:groups=bootstrap.cluster.x-k8s.io,resources=kubeadmconfigs/finalizers,verbs=update
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters;machines;machinepools,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=patch
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=*,verbs=get
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;create;update;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=list;watch

// Reconciler writes the bootstrap data of a KubeadmConfig and looks after its token.
type Reconciler struct {
	// Client reads from a cache that was set up with TrimCache.
	Client client.Client
	// APIReader reads from the API server.
	APIReader client.Reader
	Secrets   *secretcache.Cache
	Workloads clustercache.ClusterCache
	InitLock  InitLocker
	Recorder  events.EventRecorder
	Clock     clock.PassiveClock

	// WatchFilter, if set, limits work to configs with this watch-filter label.
	WatchFilter string
	// TokenTTL is how long a token outlives its last extension.
	TokenTTL time.Duration
	// JoinWarningAfter is how long a started server may go without a Node
	// before an event reports it. Zero turns the event off.
	JoinWarningAfter time.Duration

	memos memos
}

// pass is what one reconciliation has observed.
type pass struct {
	config  *bootstrapv1.KubeadmConfig
	owner   owner
	cluster *clusterv1.Cluster // nil if it does not exist
	memo    *memo

	requeueAfter time.Duration
}

// wakeIn asks for another pass after d at the latest.
func (p *pass) wakeIn(d time.Duration) {
	if d > 0 && (p.requeueAfter == 0 || d < p.requeueAfter) {
		p.requeueAfter = d
	}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	p, err := r.observe(ctx, req.NamespacedName)
	if p == nil {
		return ctrl.Result{}, err
	}
	ctx = ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx).WithValues(
		p.owner.kind, klog.KRef(req.Namespace, p.owner.name), "Cluster", klog.KRef(req.Namespace, p.owner.clusterName)))

	before := p.config.Status.DeepCopy()
	if !setPaused(p) {
		err = r.converge(ctx, p)
		summarise(p.config, err == nil)
	}
	if apierrors.IsConflict(err) {
		// Somebody wrote first. What this pass concluded is out of date.
		return ctrl.Result{RequeueAfter: conflictRetry}, nil
	}
	if err := errors.Join(err, r.saveStatus(ctx, p, before)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: p.requeueAfter}, nil
}

// conflictRetry is a fallback. The other write normally wakes the config sooner.
const conflictRetry = time.Second

// observe returns nil if there is nothing to do until the next event.
func (r *Reconciler) observe(ctx context.Context, key client.ObjectKey) (*pass, error) {
	config := &bootstrapv1.KubeadmConfig{}
	if err := r.Client.Get(ctx, key, config); err != nil {
		if apierrors.IsNotFound(err) {
			r.memos.forget(key)
		}
		return nil, client.IgnoreNotFound(err)
	}
	if !config.DeletionTimestamp.IsZero() || !r.selects(config) {
		return nil, nil
	}
	p := &pass{config: config, memo: r.memos.of(config)}
	if p.memo.isAheadOf(config) {
		return nil, nil
	}
	if yield, err := r.yieldToUpstream(ctx, p); yield || err != nil {
		return nil, err
	}
	var found bool
	var err error
	if p.owner, found, err = ownerOf(ctx, r.Client, config); !found {
		return nil, err
	}
	cluster := &clusterv1.Cluster{}
	err = r.Client.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: p.owner.clusterName}, cluster, client.UnsafeDisableDeepCopy)
	if err == nil {
		p.cluster = cluster
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading Cluster %s: %w", p.owner.clusterName, err)
	}
	return p, nil
}

// selects reports whether a config is in this manager's shard.
func (r *Reconciler) selects(config client.Object) bool {
	return r.WatchFilter == "" || labels.HasWatchLabel(config, r.WatchFilter)
}

// converge returns only the errors that are worth a retry. Everything else
// ends in a condition.
func (r *Reconciler) converge(ctx context.Context, p *pass) error {
	if p.cluster == nil {
		if p.config.Status.DataSecretName != "" {
			return nil
		}
		return report(p, dataCondition, waiting(reasonWaitingForCluster, "Waiting for Cluster %s to be created", p.owner.clusterName))
	}
	dataErr := report(p, dataCondition, r.ensureData(ctx, p))
	if p.config.Status.DataSecretName == "" && !p.owner.deleting || apierrors.IsConflict(dataErr) {
		return dataErr
	}
	r.warnIfLate(p)
	return errors.Join(dataErr, report(p, tokenCondition, r.tendToken(ctx, p)), r.releaseLock(ctx, p))
}

// releaseLock looks once per process, so that a settled config costs no requests.
func (r *Reconciler) releaseLock(ctx context.Context, p *pass) error {
	if !p.owner.controlPlane || p.memo.lockChecked || !initialised(p.cluster) {
		return nil
	}
	err := r.InitLock.Unlock(ctx, p.cluster, p.owner.machine)
	p.memo.lockChecked = err == nil
	return err
}

// save writes a change of the config's spec and annotations. It fails if the
// config has changed since it was read, so a stale cache cannot replace a token.
func (r *Reconciler) save(ctx context.Context, p *pass, changed *bootstrapv1.KubeadmConfig) error {
	before := *p.config
	before.Status, changed.Status = bootstrapv1.KubeadmConfigStatus{}, bootstrapv1.KubeadmConfigStatus{}
	// Files are never ours to change, and most of the work of comparing. The reply brings them back.
	before.Spec.Files, changed.Spec.Files = nil, nil
	patch := client.MergeFromWithOptions(&before, client.MergeFromWithOptimisticLock{})
	if err := r.Client.Patch(ctx, changed, patch); err != nil {
		return fmt.Errorf("saving the KubeadmConfig: %w", withoutValues(err))
	}
	changed.Status = p.config.Status
	p.config, p.memo.written = changed, changed.ResourceVersion
	return nil
}
