package provider

import (
	"context"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/werft-capi/werft/infrastructure/internal/controller/csr"
	"github.com/werft-capi/werft/infrastructure/internal/controller/node"
	"github.com/werft-capi/werft/infrastructure/internal/controller/secret"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
	"github.com/werft-capi/werft/internal/version"
)

// Configure keeps the content of Secrets, and other bulk that no controller reads, out of the cache.
func Configure(options *ctrl.Options) {
	options.Cache.DefaultTransform = slim
	providerconflict.Cache(&options.Cache)
	options.Cache.ByObject[secretcache.Metadata()] = secret.Cached()
	options.NewClient = func(config *rest.Config, o client.Options) (client.Client, error) {
		c, err := client.New(config, o)
		if err != nil {
			return nil, err
		}
		o.Cache = nil
		live, err := client.New(config, o)
		return liveSecrets{Client: c, live: live}, err
	}
}

// liveSecrets reads whole Secrets from the API server, and all else, their metadata too, from the cache.
// The client's own DisableFor goes by kind, and cannot tell the two apart.
type liveSecrets struct {
	client.Client
	live client.Reader
}

func (c liveSecrets) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if _, whole := obj.(*corev1.Secret); whole {
		return c.live.Get(ctx, key, obj, opts...)
	}
	return c.Client.Get(ctx, key, obj, opts...)
}

// slim is safe because the controllers write cached objects by patches, or through a subresource.
func slim(in any) (any, error) {
	if obj, ok := in.(client.Object); ok {
		obj.SetManagedFields(nil)
	}
	switch obj := in.(type) {
	case *clusterv1.Machine:
		slimMachine(obj)
	case *corev1.Node:
		node.Slim(obj)
	}
	return in, nil
}

// machineConditions are those of a Machine that a controller reads.
var machineConditions = sets.New(
	clusterv1.MachineNodeReadyCondition, clusterv1.MachineHealthCheckSucceededCondition, clusterv1.MachineOwnerRemediatedCondition,
	controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition,
)

func slimMachine(machine *clusterv1.Machine) {
	machine.Labels = reconcile.KeepKeys(machine.Labels, clusterv1.ClusterNameLabel, clusterv1.MachineControlPlaneLabel, clusterv1.WatchLabel,
		clusterv1.MachineDeploymentNameLabel, clusterv1.MachineSetNameLabel)
	machine.Finalizers = nil
	status := clusterv1.MachineStatus{NodeRef: machine.Status.NodeRef}
	if machine.Spec.InfrastructureRef.Kind == "HetznerBareMetalMachine" {
		status.NodeInfo = machine.Status.NodeInfo // A host goes by its boot ID.
	}
	for _, condition := range machine.Status.Conditions {
		if machineConditions.Has(condition.Type) {
			status.Conditions = append(status.Conditions, condition)
		}
	}
	machine.Status = status
}

func (o *Options) connectWorkloads(ctx context.Context, mgr ctrl.Manager, shared manager.Options) (clustercache.ClusterCache, error) {
	options := clustercache.Options{
		SecretClient:     mgr.GetAPIReader(), // A kubeconfig is only read to connect.
		WatchFilterValue: shared.WatchFilter,
		ClusterFilter:    func(cluster *clusterv1.Cluster) bool { return cluster.Spec.InfrastructureRef.Kind == "HetznerCluster" },
		Cache:            clustercache.CacheOptions{DefaultTransform: slim},
		Client:           clustercache.ClientOptions{QPS: shared.ClusterCache.QPS, Burst: shared.ClusterCache.Burst, UserAgent: Name + "/" + version.Get()},
	}
	if !o.DisableCSRApproval {
		options.Cache.Indexes = []clustercache.CacheOptionsIndex{csr.Index()}
		options.Cache.ByObject = map[client.Object]cache.ByObject{
			&certificatesv1.CertificateSigningRequest{}: {Field: fields.OneTermEqualSelector("spec.signerName", certificatesv1.KubeletServingSignerName)},
		}
	}
	return clustercache.SetupWithManager(ctx, mgr, options, controller.Options{MaxConcurrentReconciles: shared.ClusterCache.Concurrency})
}
