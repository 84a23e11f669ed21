// Package controller reconciles KubeadmConfigs into bootstrap data.
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/initlock"
	"github.com/werft-capi/werft/internal/reconcile"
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

// Reconciler writes the bootstrap data of a KubeadmConfig, and extends and revokes its token.
type Reconciler struct {
	// The Runner's Client reads from a cache that was set up with TrimCache.
	reconcile.Runner
	Secrets      *secretcache.Cache
	ClusterCache clustercache.ClusterCache
	InitLock     *initlock.Locker

	// TokenTTL is how long a token outlives its last extension.
	TokenTTL time.Duration
	// JoinWarningAfter is how long a started server may go without a Node
	// before an event reports it. Zero turns the event off.
	JoinWarningAfter time.Duration

	states sync.Map // client.ObjectKey to *configState
}

// scope is what one reconcile has observed.
type scope struct {
	config *bootstrapv1.KubeadmConfig
	owner  *owner
	// cluster is shared with the cache, and nil if it does not exist.
	cluster *clusterv1.Cluster
	state   *configState
}

// configState is what this process remembers of one config. It only saves requests and repeated events: losing
// it changes no outcome. It needs no lock, because a config is never reconciled twice at once.
type configState struct {
	uid types.UID
	// dataCreated is set until the cache shows the data Secret that we created.
	dataCreated time.Time
	tokenCheck  tokenCheck
	// revokedID names a token that is revoked, in case its annotation could not be removed.
	revokedID string
	// refusedVersion is the resourceVersion on which a patch met a conflict, at refusedAt.
	refusedVersion string
	refusedAt      time.Time

	lockChecked, warnedNotJoined, warnedUpstream bool
}

// Reconcile reconciles a KubeadmConfig, once Cluster API has given it an owner.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	config, err := reconcile.Get(ctx, r.Client, req.Namespace, req.Name, &bootstrapv1.KubeadmConfig{})
	if config == nil && err == nil {
		r.states.Delete(req.NamespacedName)
	}
	if config == nil || !config.DeletionTimestamp.IsZero() || !r.InShard(config) {
		return ctrl.Result{}, err
	}
	s := &scope{config: config, state: r.stateOf(config)}
	if left := cacheLag - r.Clock.Since(s.state.refusedAt); left > 0 && s.state.refusedVersion == config.ResourceVersion {
		// The patch would meet the same conflict. The newer version enqueues the config sooner.
		return ctrl.Result{RequeueAfter: left}, nil
	}
	if installed, err := upstreamIsInstalled(ctx, r.Runner, s); installed || err != nil {
		return ctrl.Result{}, err
	}
	if s.owner, err = ownerOf(ctx, r.Client, config); s.owner == nil {
		return ctrl.Result{}, err
	}
	if s.cluster, err = reconcile.GetShared(ctx, r.Client, req.Namespace, s.owner.ClusterName, &clusterv1.Cluster{}); err != nil {
		return ctrl.Result{}, fmt.Errorf("reading Cluster %s: %w", s.owner.ClusterName, err)
	}
	ctx = ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx).WithValues(
		s.owner.Kind, klog.KRef(req.Namespace, s.owner.Name), "Cluster", klog.KRef(req.Namespace, s.owner.ClusterName)))

	return r.Run(ctx, s.cluster, config, func(ctx context.Context) (reconcile.Result, error) {
		before := config.Status.DeepCopy()
		result, err := r.reconcileNormal(ctx, s)
		finishStatus(config, before, err)
		return result, err
	})
}

func (r *Reconciler) reconcileNormal(ctx context.Context, s *scope) (reconcile.Result, error) {
	if s.cluster == nil {
		if s.config.Status.DataSecretName == "" {
			markFalse(s.config, dataCondition, reasonWaitingForCluster, "Waiting for Cluster "+s.owner.ClusterName+" to be created")
		}
		return reconcile.Result{}, nil
	}
	result, err := r.reconcileData(ctx, s)
	markError(s.config, dataCondition, err)
	// An owner that is being deleted may have a token without data, which is revoked below.
	if s.config.Status.DataSecretName == "" && !s.owner.Deleting || reconcile.IsStale(err) {
		return result, err
	}
	tokenResult, tokenErr := r.reconcileToken(ctx, s)
	markError(s.config, tokenCondition, tokenErr)
	result = result.Merge(tokenResult).Merge(warnIfNotJoined(r.Runner, s, r.JoinWarningAfter))
	return result, errors.Join(err, tokenErr, releaseInitLock(ctx, r.InitLock, s))
}

// stateOf returns what is remembered of config, and nothing of an earlier config with its name.
func (r *Reconciler) stateOf(config client.Object) *configState {
	stored, _ := r.states.Load(client.ObjectKeyFromObject(config))
	state, ok := stored.(*configState)
	if !ok || state.uid != config.GetUID() {
		state = &configState{uid: config.GetUID()}
		r.states.Store(client.ObjectKeyFromObject(config), state)
	}
	return state
}

// releaseInitLock tries once in each process, so that a settled config costs no requests.
func releaseInitLock(ctx context.Context, lock *initlock.Locker, s *scope) error {
	if !s.owner.ControlPlane || s.state.lockChecked || !controlPlaneInitialized(s.cluster) {
		return nil
	}
	err := lock.Unlock(ctx, s.cluster, s.owner.machine)
	s.state.lockChecked = err == nil
	return err
}

// patchConfig is reconcile.Patch, whose optimistic lock keeps a stale cache from replacing a token.
func (r *Reconciler) patchConfig(ctx context.Context, s *scope, edit func(*bootstrapv1.KubeadmConfig)) error {
	if err := reconcile.Patch(ctx, r.Client, s.config, edit); err != nil {
		if reconcile.IsStale(err) {
			s.state.refusedVersion, s.state.refusedAt = s.config.ResourceVersion, r.Clock.Now()
		}
		return fmt.Errorf("saving the KubeadmConfig: %w", withoutValues(err))
	}
	return nil
}
