// Package machinetemplate tells the cluster autoscaler what the nodes of an HCloudMachineTemplate would
// be like, so that it can scale from zero.
package machinetemplate

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachinetemplates,verbs=get;list;watch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachinetemplates/status,verbs=patch

// Reconciler reconciles HCloudMachineTemplates.
type Reconciler struct {
	runner.Runner
	Projects access.Projects
}

// Reconcile fills in a template's status.
func (r *Reconciler) Reconcile(ctx context.Context, template *infrav1.HCloudMachineTemplate) (ctrl.Result, error) {
	// One that no Cluster uses, such as a ClusterClass's own, has no credentials and nothing to scale.
	cluster, err := lookup.Cluster(ctx, r.Client, template)
	if cluster == nil {
		return ctrl.Result{}, err
	}
	return r.Run(ctx, cluster, template, func(ctx context.Context) (reconcile.Result, error) {
		err := r.ensureCapacity(ctx, cluster, template)
		reconcile.SetCondition(template, infrav1.CapacityKnownCondition, reconcile.Result{}, err)
		// An unknown type is not tried again: the template cannot be corrected, and each try would list the types.
		if err == nil || reconcile.HasReason(err, infrav1.ServerTypeNotFoundReason) {
			return reconcile.Result{}, nil
		}
		// Trying again costs no request, and spares watching all that the credentials depend on.
		return reconcile.Result{RequeueAfter: 5 * r.Projects.Pool.Timing().PollInterval}, err
	})
}

func (r *Reconciler) ensureCapacity(ctx context.Context, cluster *clusterv1.Cluster, template *infrav1.HCloudMachineTemplate) error {
	status := &template.Status
	if len(status.Capacity) > 0 && status.NodeInfo.Architecture != "" {
		return nil // Neither the template nor a server type ever changes.
	}
	hetzner, err := lookup.HetznerCluster(ctx, r.Client, cluster)
	if err != nil {
		return err
	}
	if hetzner == nil {
		return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "Cluster %s has no HetznerCluster yet", cluster.Name)
	}
	project, err := r.Projects.Open(ctx, hetzner)
	if err != nil {
		return err
	}
	serverType, err := project.ServerType(ctx, template.Spec.Template.Spec.Type)
	if err != nil {
		return err
	}
	status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(serverType.Cores), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(serverType.MemoryGiB*1024)<<20, resource.BinarySI),
	}
	status.NodeInfo = infrav1.NodeInfo{Architecture: "amd64", OperatingSystem: "linux"}
	if serverType.Architecture == hcloud.ArchitectureARM {
		status.NodeInfo.Architecture = "arm64"
	}
	return nil
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	templates := &infrav1.HCloudMachineTemplateList{}
	return r.NewController(mgr, controller.Options{}, &infrav1.HCloudMachineTemplate{}, templates).
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(templates), runner.ClusterChanged()).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}
