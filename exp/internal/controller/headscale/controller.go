// Package headscale reconciles a Headscale: its pod, its API key and its policy.
package headscale

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscales,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscaleautoapprovers,verbs=get;list;watch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscales/status,verbs=patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscaleautoapprovers/status,verbs=patch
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

var (
	policyPushed     = reconcile.Event{Reason: "PolicyPushed", Action: "Reconcile"}
	routesWithdrawn  = reconcile.Event{Reason: "RoutesWithdrawn", Action: "Reconcile"}
	apiKeyNotExpired = reconcile.Event{Reason: "APIKeyNotExpired", Action: "Delete", Warning: true}
)

// Reconciler reconciles Headscales, and reports on the objects that contribute to their policies.
type Reconciler struct {
	runner.Runner
	// AgentImage holds the sidecar that makes the first API key.
	AgentImage string
}

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	parent := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		dependent, _ := obj.(runner.Dependent)
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: dependent.HeadscaleName()}}}
	})
	// Some kinds matter only when they go, since they block a deletion.
	deleted := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	}
	return r.NewController(mgr, 0).
		For(&meshv1.Headscale{}, builder.WithPredicates(runner.IgnoreStatus)).
		WatchesMetadata(&appsv1.StatefulSet{}, handler.EnqueueRequestForOwner(mgr.GetScheme(), mgr.GetRESTMapper(), &meshv1.Headscale{}, handler.OnlyControllerOwner())).
		WatchesMetadata(&corev1.Secret{}, runner.Enqueue(r.Cache, &meshv1.HeadscaleList{}, usesSecret)).
		Watches(&meshv1.HeadscaleAutoApprover{}, parent, runner.IgnoreStatus).
		Watches(&meshv1.ClusterMeshMember{}, parent, runner.IgnoreStatus).
		Watches(&meshv1.HeadscaleUser{}, parent, deleted).
		Watches(&meshv1.HeadscalePreAuthKey{}, parent, deleted).
		Watches(&meshv1.ClusterMesh{}, parent, deleted).
		Complete(ctx, r)
}

func usesSecret(h *meshv1.Headscale, secret client.Object) bool {
	return secret.GetName() == h.APIKeySecretName() || slices.Contains(h.SecretRefs(), meshv1.LocalReference{Name: secret.GetName()})
}

// Reconcile keeps a Headscale's server, API key and policy. If there is no such Headscale, it tells those that name it.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	h := &meshv1.Headscale{}
	if err := r.Client.Get(ctx, req.NamespacedName, h); apierrors.IsNotFound(err) {
		orphans, err := r.contributors(ctx, req.NamespacedName, policy.Owner{})
		return reconcile.ToControllerResult(reconcile.Result{}, errors.Join(err, r.report(ctx, orphans, access.HeadscaleNotFound(req.Name), nil)))
	} else if err != nil || !r.InShard(h) {
		return ctrl.Result{}, err
	}
	if err := reconcile.Patch(ctx, r.Client, h, setMoveBlock); err != nil {
		return reconcile.ToControllerResult(reconcile.Result{}, err)
	}
	return r.Run(ctx, nil, h,
		func(ctx context.Context) (reconcile.Result, error) { return r.ensure(ctx, h) },
		func(ctx context.Context) (reconcile.Result, error) { return reconcile.Result{}, r.delete(ctx, h) })
}

// ensure runs every step even if one fails: a refused upgrade must not stop the rotation of keys.
func (r *Reconciler) ensure(ctx context.Context, h *meshv1.Headscale) (result reconcile.Result, deployErr error) {
	if err := reconcile.Patch(ctx, r.Client, h, setOwnerID); err != nil {
		return result, fmt.Errorf("saving the owner ID: %w", err)
	}
	// In a foreground deletion the garbage collector removes what deploy would put back.
	if h.Spec.Server != nil && !controllerutil.ContainsFinalizer(h, metav1.FinalizerDeleteDependents) {
		result, deployErr = r.deploy(ctx, h)
		runner.SetCondition(h, meshv1.DeployedCondition, result, deployErr)
	}
	conn, renewIn, connectErr := r.connect(ctx, h)
	if reconcile.IsStale(connectErr) {
		return result, runner.First(connectErr, deployErr)
	}
	runner.SetCondition(h, meshv1.ConnectedCondition, reconcile.Result{}, connectErr)
	policyErr := r.ensurePolicy(ctx, h, conn, connectErr)
	runner.SetCondition(h, meshv1.PolicyAppliedCondition, reconcile.Result{}, policyErr)
	if !result.Done() {
		policyErr = runner.Failure(policyErr) // Ready names the pod that is starting, and not what waits for it.
	}
	return result.Merge(reconcile.Result{RequeueAfter: renewIn}), runner.First(deployErr, policyErr)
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
		dependents, err := runner.Dependents[runner.Dependent](ctx, r.Client, list, client.ObjectKeyFromObject(h))
		if err != nil {
			return err
		}
		for _, dependent := range dependents {
			blockers = append(blockers, fmt.Sprintf("%s %s", kind, dependent.GetName()))
		}
	}
	// The last of these calls takes the former members out of an external server's policy. What stops it shows in
	// the conditions, and does not block the deletion.
	if _, err := r.ensure(ctx, h); runner.Failure(err) != nil {
		ctrl.LoggerFrom(ctx).Error(runner.Failure(err), "Cannot keep the server up to date during its deletion")
	}
	if len(blockers) > 0 {
		return reconcile.Waitf(meshv1.DeletionBlockedReason, "still in use: delete %s", runner.Names(blockers))
	}
	if err := r.revokeAPIKeys(ctx, h); reconcile.HasReason(err, meshv1.MovingReason) {
		return err
	} else if err != nil {
		apiKeyNotExpired.Emit(r.Recorder, h, "API keys may remain valid in the server's data: %s", err)
	}
	return r.deleteClaim(ctx, h)
}
