package machinetemplate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachinetemplates,verbs=get;list;watch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachinetemplates/status,verbs=patch

// kubeletDir is on the file system whose size a Node reports as its ephemeral storage.
const kubeletDir = "/var/lib/kubelet"

// architectures maps what uname says to what Kubernetes does.
var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

// BareMetalReconciler reconciles HetznerBareMetalMachineTemplates.
type BareMetalReconciler struct {
	runner.Runner
}

// Reconcile fills in a template's status.
func (r *BareMetalReconciler) Reconcile(ctx context.Context, template *infrav1.HetznerBareMetalMachineTemplate) (ctrl.Result, error) {
	cluster, err := lookup.Cluster(ctx, r.Client, template)
	if cluster == nil {
		return ctrl.Result{}, err
	}
	return r.Run(ctx, cluster, template, reconcile.WithCondition(template, infrav1.CapacityKnownCondition, func(ctx context.Context) (reconcile.Result, error) {
		hetzner, err := hetznerClusterOf(ctx, r.Client, cluster)
		if err != nil {
			return reconcile.Result{}, err
		}
		hosts, err := reconcile.List[*infrav1.HetznerBareMetalHost](ctx, r.Client, &infrav1.HetznerBareMetalHostList{},
			client.InNamespace(template.Namespace), client.UnsafeDisableDeepCopy)
		if err != nil {
			return reconcile.Result{}, fmt.Errorf("listing HetznerBareMetalHosts: %w", err)
		}
		hosts = slices.DeleteFunc(hosts, func(host *infrav1.HetznerBareMetalHost) bool { return !r.InShard(host) })
		least, architecture, err := leastHost(&template.Spec.Template.Spec, hosts)
		if status := &template.Status; least.cpus == 0 {
			status.Capacity, status.NodeInfo = nil, infrav1.NodeInfo{}
		} else {
			update(&status.Capacity, least.capacity(getsSetup(hetzner, template.Spec.Template.ObjectMeta)))
			status.NodeInfo = infrav1.NodeInfo{Architecture: architectures[architecture], OperatingSystem: "linux"}
		}
		return reconcile.Result{}, err
	}))
}

// leastHost returns what all hosts have that a machine could get, now or once they are free. If the hardware of only
// some is known, it returns theirs alongside the error.
func leastHost(spec *infrav1.HetznerBareMetalMachineSpec, hosts []*infrav1.HetznerBareMetalHost) (least size, architecture string, _ error) {
	selector, err := pool.Selector(spec.HostSelector)
	if err != nil {
		return size{}, "", reconcile.Waitf(infrav1.InvalidConfigurationReason, "spec.template.spec.hostSelector: %v", err)
	}
	layout := disks.LayoutOf(spec.InstallImage)
	var unknown []string
	for _, host := range hosts {
		if !selector.Matches(labels.Set(host.Labels)) || !disks.Suit(host.Spec.RootDeviceHints, layout) || !host.DeletionTimestamp.IsZero() {
			continue
		}
		hardware := hardwareOf(host)
		if hardware == nil || hardware.CPUThreads == 0 || hardware.MemoryMiB == 0 {
			unknown = append(unknown, host.Name)
			continue
		}
		if architecture = cmp.Or(architecture, hardware.Architecture); cmp.Or(hardware.Architecture, architecture) != architecture {
			return size{}, "", reconcile.Waitf(infrav1.InvalidConfigurationReason,
				"the template matches hosts of two architectures: label the hosts, and select those that suit its image in hostSelector")
		}
		// A host whose hints select no disks is not installed until they do.
		targets, _ := disks.Select(hardware.Disks, host.Spec.RootDeviceHints, layout)
		least = least.least(size{
			cpus: int64(hardware.CPUThreads), memory: hardware.MemoryMiB * mebibyte, disk: installimage.VolumeSize(spec.InstallImage, targets, kubeletDir),
		})
	}
	switch {
	case len(unknown) > 0:
		return least, architecture, reconcile.Waitf(infrav1.HardwareUnknownReason,
			"the hardware of %d matching hosts, such as %s, is not known until a machine has claimed them: scale the pool up once, "+
				"or give its MachineDeployment the autoscaler's capacity annotations", len(unknown), slices.Min(unknown))
	case least.cpus == 0:
		return least, "", reconcile.Waitf(infrav1.NoHostAvailableReason,
			"no HetznerBareMetalHost in the namespace matches hostSelector and has rootDeviceHints that suit swraid: add one")
	}
	return least, architecture, nil
}

// hardwareOf returns what is known of a host's hardware, or nil. A move leaves only the record's copy.
func hardwareOf(host *infrav1.HetznerBareMetalHost) *infrav1.Hardware {
	if host.Status.Hardware != nil {
		return host.Status.Hardware
	}
	record, _ := host.Record() // The host's condition reports a damaged one.
	return record.Hardware
}

// SetupWithManager starts the controller. It needs lookup.ClusterIndex for its kind.
func (r *BareMetalReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	templates := &infrav1.HetznerBareMetalMachineTemplateList{}
	inNamespace := func(ctx context.Context, host client.Object) []ctrl.Request {
		return reconcile.Requests(ctx, r.Client, templates, client.InNamespace(host.GetNamespace()))
	}
	type hostView struct {
		Generation int64
		Labels     labels.Set
		Hardware   *infrav1.Hardware
	}
	return r.NewController(mgr, controller.Options{}, &infrav1.HetznerBareMetalMachineTemplate{}, templates).
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(templates), runner.ClusterChanged()).
		Watches(&infrav1.HetznerCluster{}, r.EnqueueSameCluster(templates), setupChanged()).
		Watches(&infrav1.HetznerBareMetalHost{}, handler.EnqueueRequestsFromMapFunc(inNamespace), reconcile.Changed(func(host *infrav1.HetznerBareMetalHost) hostView {
			return hostView{host.Generation, host.Labels, hardwareOf(host)}
		})).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}
