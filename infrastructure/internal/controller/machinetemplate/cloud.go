package machinetemplate

import (
	"cmp"
	"context"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachinetemplates,verbs=get;list;watch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachinetemplates/status,verbs=patch

// A kubelet finds less memory than the server type has: users report 282 MiB less of 4 GiB, and 441 MiB less of 8 GiB.
const (
	hiddenMemory        = 160 * mebibyte
	hiddenMemoryPercent = 4
)

// CloudReconciler reconciles HCloudMachineTemplates.
type CloudReconciler struct {
	runner.Runner
	Projects access.Projects
}

// Reconcile fills in a template's status.
func (r *CloudReconciler) Reconcile(ctx context.Context, template *infrav1.HCloudMachineTemplate) (ctrl.Result, error) {
	// One that no Cluster uses, such as a ClusterClass's own, has no credentials and nothing to scale.
	cluster, err := lookup.Cluster(ctx, r.Client, template)
	if cluster == nil {
		return ctrl.Result{}, err
	}
	return r.Run(ctx, cluster, template, func(ctx context.Context) (reconcile.Result, error) {
		err := r.ensureCapacity(ctx, cluster, template)
		reconcile.SetCondition(template, infrav1.CapacityKnownCondition, reconcile.Result{}, err)
		// Wrong types are not tried again: no Node comes of them, and each try would list the types.
		if reconcile.HasReason(err, infrav1.ServerTypeNotFoundReason) || reconcile.HasReason(err, infrav1.InvalidConfigurationReason) {
			template.Status = infrav1.HCloudMachineTemplateStatus{Conditions: template.Status.Conditions}
			return reconcile.Result{}, nil
		} else if err == nil {
			return reconcile.Result{}, nil
		}
		// Trying again costs no request, and spares watching all that the credentials depend on.
		return reconcile.Result{RequeueAfter: 5 * r.Projects.Pool.Timing().PollInterval}, err
	})
}

func (r *CloudReconciler) ensureCapacity(ctx context.Context, cluster *clusterv1.Cluster, template *infrav1.HCloudMachineTemplate) error {
	hetzner, err := hetznerClusterOf(ctx, r.Client, cluster)
	if err != nil {
		return err
	}
	// A server type never changes, so Hetzner is asked once for each spec.
	status, known := &template.Status, conditions.Get(template, infrav1.CapacityKnownCondition)
	if len(status.Size) == 0 || known == nil || known.Status != metav1.ConditionTrue || known.ObservedGeneration != template.Generation {
		if err := r.readSize(ctx, hetzner, template); err != nil {
			return err
		}
	}
	node := size{cpus: status.Size.Cpu().Value(), memory: status.Size.Memory().Value(), disk: status.Size.Storage().Value()}
	setUp := getsSetup(hetzner, template.Spec.Template.ObjectMeta)
	if setUp {
		node.memory -= hiddenMemory + node.memory*hiddenMemoryPercent/100
	}
	update(&status.Capacity, node.capacity(setUp))
	return nil
}

// readSize sets the size and the platform that all of a template's types have. It skips a type that does not
// exist, as the creation of a server does.
func (r *CloudReconciler) readSize(ctx context.Context, hetzner *infrav1.HetznerCluster, template *infrav1.HCloudMachineTemplate) error {
	project, err := r.Projects.Open(ctx, hetzner)
	if err != nil {
		return err
	}
	var first *hcloud.ServerType
	var least size
	var notFound error
	spec := &template.Spec.Template.Spec
	for _, name := range append([]string{spec.Type}, spec.FallbackTypes...) {
		serverType, err := project.ServerType(ctx, name)
		if reconcile.HasReason(err, infrav1.ServerTypeNotFoundReason) {
			notFound = cmp.Or(notFound, err)
			continue
		} else if err != nil {
			return err
		}
		if first = cmp.Or(first, serverType); serverType.Architecture != first.Architecture {
			return reconcile.Waitf(infrav1.InvalidConfigurationReason, "server type %s is %s and %s is %s: list only types of one architecture in fallbackTypes",
				first.Name, first.Architecture, serverType.Name, serverType.Architecture)
		}
		least = least.least(size{cpus: int64(serverType.Cores), memory: int64(serverType.MemoryGiB*1024) * mebibyte, disk: int64(serverType.DiskGB) * gigabyte})
	}
	if first == nil {
		return notFound
	}
	update(&template.Status.Size, corev1.ResourceList{
		corev1.ResourceCPU:     *resource.NewQuantity(least.cpus, resource.DecimalSI),
		corev1.ResourceMemory:  wholeMebibytes(least.memory),
		corev1.ResourceStorage: *resource.NewQuantity(least.disk, resource.DecimalSI),
	})
	template.Status.NodeInfo = infrav1.NodeInfo{Architecture: "amd64", OperatingSystem: "linux"}
	if first.Architecture == hcloudgo.ArchitectureARM {
		template.Status.NodeInfo.Architecture = "arm64"
	}
	return nil
}

// SetupWithManager starts the controller.
func (r *CloudReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	templates := &infrav1.HCloudMachineTemplateList{}
	return r.NewController(mgr, controller.Options{}, &infrav1.HCloudMachineTemplate{}, templates).
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(templates), runner.ClusterChanged()).
		Watches(&infrav1.HetznerCluster{}, r.EnqueueSameCluster(templates), setupChanged()).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}
