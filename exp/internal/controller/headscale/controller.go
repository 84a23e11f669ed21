// Package headscale reconciles a Headscale: its pod, its API key and its policy.
package headscale

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscales,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscaleautoapprovers,verbs=get;list;watch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscales/status,verbs=update;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscaleautoapprovers/status,verbs=update
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscales/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;patch
// +kubebuilder:rbac:groups="",resources=configmaps;services;serviceaccounts,verbs=get;create;patch
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;create;patch

// After a restore, these get their owner's new UID. OwnerReferencesPermissionEnforcement asks for the right to delete them.
// +kubebuilder:rbac:groups="",resources=secrets;configmaps;services;serviceaccounts,verbs=delete
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=delete

// Reconciler reconciles Headscales, and reports on the objects that contribute to their policies.
type Reconciler struct {
	frame.Env
	// AgentImage holds the sidecar that makes the first API key.
	AgentImage string
}

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	parent := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		dependent, _ := obj.(frame.Dependent)
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: dependent.HeadscaleName()}}}
	})
	b := ctrl.NewControllerManagedBy(mgr).
		For(&meshv1.Headscale{}, frame.IgnoreStatus()).
		Owns(&appsv1.StatefulSet{}, builder.OnlyMetadata).
		Watches(&corev1.Secret{}, frame.Enqueue(r.Cache, &meshv1.HeadscaleList{}, usesSecret), builder.OnlyMetadata)
	for _, kind := range []client.Object{&meshv1.HeadscaleAutoApprover{}, &meshv1.ClusterMeshMember{}} {
		b = b.Watches(kind, parent, frame.IgnoreStatus())
	}
	// These matter only when they go, since they hold up a deletion.
	gone := builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	})
	for _, kind := range []client.Object{&meshv1.HeadscaleUser{}, &meshv1.HeadscalePreAuthKey{}, &meshv1.ClusterMesh{}} {
		b = b.Watches(kind, parent, gone)
	}
	return b.Complete(r)
}

func usesSecret(h *meshv1.Headscale, secret client.Object) bool {
	return secret.GetName() == h.APIKeySecretName() || slices.Contains(h.SecretRefs(), meshv1.LocalReference{Name: secret.GetName()})
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	h := &meshv1.Headscale{}
	if err := r.Client.Get(ctx, req.NamespacedName, h); apierrors.IsNotFound(err) {
		orphans, err := r.contributors(ctx, req.NamespacedName, policy.Owner{})
		if err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, r.report(ctx, orphans, access.HeadscaleNotFound(req.Name), nil)
	} else if err != nil || !r.Handles(h) {
		return ctrl.Result{}, err
	}
	if err := r.ensureMoveBlock(ctx, h); err != nil {
		return frame.RetryConflict(err)
	}
	return r.Run(ctx, h, frame.Steps{
		Conditions: []string{meshv1.DeployedCondition, meshv1.ConnectedCondition, meshv1.PolicyAppliedCondition},
		Normal:     func(ctx context.Context) (time.Duration, error) { return r.ensure(ctx, h) },
		Delete:     func(ctx context.Context) error { return r.delete(ctx, h) },
	})
}

// ensure runs every step even if one fails: a refused upgrade must not stop the rotation of keys.
func (r *Reconciler) ensure(ctx context.Context, h *meshv1.Headscale) (time.Duration, error) {
	if err := r.ensureOwnerID(ctx, h); err != nil {
		return 0, err
	}
	var deployErr error
	// In a foreground deletion the garbage collector removes what deploy would put back.
	if h.Spec.Server != nil && !controllerutil.ContainsFinalizer(h, metav1.FinalizerDeleteDependents) {
		deployErr = r.deploy(ctx, h)
		frame.Report(h, meshv1.DeployedCondition, deployErr)
	}
	conn, renewIn, connectErr := r.connect(ctx, h)
	if apierrors.IsConflict(connectErr) {
		return 0, connectErr
	}
	frame.Report(h, meshv1.ConnectedCondition, connectErr)
	policyErr := r.ensurePolicy(ctx, h, conn, connectErr)
	frame.Report(h, meshv1.PolicyAppliedCondition, policyErr)
	return renewIn, cmp.Or(deployErr, policyErr)
}

// delete keeps the server up until the objects that have to clean up in it are gone.
func (r *Reconciler) delete(ctx context.Context, h *meshv1.Headscale) error {
	var blockers []string
	kinds := map[string]client.ObjectList{
		"HeadscaleUser":       &meshv1.HeadscaleUserList{},
		"HeadscalePreAuthKey": &meshv1.HeadscalePreAuthKeyList{},
		"ClusterMesh":         &meshv1.ClusterMeshList{},
	}
	if h.Spec.External != nil {
		kinds["HeadscaleAutoApprover"] = &meshv1.HeadscaleAutoApproverList{} // That server goes on serving their routes.
	}
	for kind, list := range kinds {
		dependents, err := frame.Dependents[frame.Dependent](ctx, r.Client, list, client.ObjectKeyFromObject(h))
		if err != nil {
			return err
		}
		for _, dependent := range dependents {
			blockers = append(blockers, fmt.Sprintf("%s %s", kind, dependent.GetName()))
		}
	}
	// The last of these passes takes the departed members out of an external server's policy.
	// Its failures are in the conditions, and do not hold up the deletion.
	_, _ = r.ensure(ctx, h)
	if len(blockers) > 0 {
		return reconcile.Waitf(meshv1.DeletionBlockedReason, "still in use: delete %s", frame.Names(blockers))
	}
	if err := r.revokeAPIKeys(ctx, h); reconcile.HasReason(err, meshv1.MovingReason) {
		return err
	} else if err != nil {
		r.Recorder.Eventf(h, nil, corev1.EventTypeWarning, "APIKeyNotExpired", "Delete", "API keys may remain valid in the server's data: %s", err)
	}
	return r.releaseClaim(ctx, h)
}
