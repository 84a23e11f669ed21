package provider

import (
	"context"
	"maps"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/controller/bootreport"
	"github.com/werft-capi/werft/infrastructure/internal/controller/csr"
	"github.com/werft-capi/werft/infrastructure/internal/controller/metricsserver"
	"github.com/werft-capi/werft/infrastructure/internal/controller/node"
	"github.com/werft-capi/werft/infrastructure/internal/controller/nodeagent"
	"github.com/werft-capi/werft/infrastructure/internal/controller/service"
	"github.com/werft-capi/werft/internal/jsonwatch"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
	"github.com/werft-capi/werft/internal/version"
)

// Configure keeps the content of Secrets, and other bulk that no controller reads, out of the cache.
func (o *Options) Configure(options *ctrl.Options) {
	options.Cache.DefaultTransform = trim
	options.NewCache = jsonwatch.NewCache(
		jsonwatch.Kind{Object: &clusterv1.Machine{}, Skipped: jsonwatch.Skip[clusterv1.MachineDeprecatedStatus](), Debounce: o.Cloud.Timing.WithDefaults().PollInterval},
		jsonwatch.Kind{Object: &infrav1.HCloudMachine{}},
	)
	providerconflict.Cache(&options.Cache)
	// Users need not label their credentials, so any Secret may come to be named, apart from those of a few types.
	var otherTypes []fields.Selector
	for _, secretType := range []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken, "helm.sh/release.v1"} {
		otherTypes = append(otherTypes, fields.OneTermNotEqualSelector("type", string(secretType)))
	}
	options.Cache.ByObject[secretcache.Metadata()] = cache.ByObject{Field: fields.AndSelectors(otherTypes...), Transform: trimSecret}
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

// trim drops what no controller reads. That is safe, since they write cached objects by patches or through a subresource.
func trim(in any) (any, error) {
	if obj, ok := in.(client.Object); ok {
		obj.SetManagedFields(nil)
	}
	switch obj := in.(type) {
	case *clusterv1.Machine:
		trimMachine(obj)
	case *certificatesv1.CertificateSigningRequest:
		csr.Trim(obj)
	case *corev1.Node:
		node.Trim(obj)
	case *discoveryv1.EndpointSlice:
		service.TrimEndpointSlice(obj)
	}
	return in, nil
}

func trimSecret(in any) (any, error) {
	if secret, ok := in.(*metav1.PartialObjectMetadata); ok {
		secret.Annotations = reconcile.KeepKeys(secret.Annotations, move.CopyAnnotation) // The one of kubectl apply holds the content.
		secret.Labels = reconcile.KeepKeys(secret.Labels, clusterctlv1.ClusterctlMoveLabel, move.CopyLabel, caph.SecretLabel)
	}
	return trim(in)
}

// machineConditions are those of a Machine that a controller reads.
var machineConditions = sets.New(
	clusterv1.MachineNodeReadyCondition, clusterv1.MachineHealthCheckSucceededCondition, clusterv1.MachineOwnerRemediatedCondition,
	clusterv1.MachineUpToDateCondition,
	controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition,
)

func trimMachine(machine *clusterv1.Machine) {
	machine.Labels = reconcile.KeepKeys(machine.Labels, clusterv1.ClusterNameLabel, clusterv1.MachineControlPlaneLabel, clusterv1.WatchLabel,
		clusterv1.MachineDeploymentNameLabel, clusterv1.MachineSetNameLabel)
	machine.Finalizers = nil
	status := clusterv1.MachineStatus{NodeRef: machine.Status.NodeRef}
	if machine.Spec.InfrastructureRef.Kind == "HetznerBareMetalMachine" {
		status.CertificatesExpiryDate = machine.Status.CertificatesExpiryDate // The host controller renews them.
	}
	if info := machine.Status.NodeInfo; info != nil {
		status.NodeInfo = &corev1.NodeSystemInfo{BootID: info.BootID} // It tells whether a reboot has happened.
	}
	for _, condition := range machine.Status.Conditions {
		if machineConditions.Has(condition.Type) {
			status.Conditions = append(status.Conditions, condition)
		}
	}
	machine.Status = status
}

func connectWorkloads(ctx context.Context, mgr ctrl.Manager, shared manager.Options) (clustercache.ClusterCache, error) {
	options := clustercache.Options{
		SecretClient:     mgr.GetAPIReader(), // A kubeconfig is only read to connect.
		WatchFilterValue: shared.WatchFilter,
		ClusterFilter:    func(cluster *clusterv1.Cluster) bool { return cluster.Spec.InfrastructureRef.Kind == "HetznerCluster" },
		Cache:            clustercache.CacheOptions{DefaultTransform: trim},
		Client:           clustercache.ClientOptions{QPS: shared.ClusterCache.QPS, Burst: shared.ClusterCache.Burst, UserAgent: Name + "/" + version.Get()},
	}
	options.Cache.Indexes = []clustercache.CacheOptionsIndex{csr.Index(), bootreport.Index()}
	options.Cache.ByObject = nodeagent.CachedKinds()
	maps.Copy(options.Cache.ByObject, metricsserver.CachedKinds())
	// A field selector cannot name the two signers that are wanted, so it leaves out those of client certificates.
	options.Cache.ByObject[&certificatesv1.CertificateSigningRequest{}] = cache.ByObject{Field: fields.AndSelectors(
		fields.OneTermNotEqualSelector("spec.signerName", certificatesv1.KubeAPIServerClientSignerName),
		fields.OneTermNotEqualSelector("spec.signerName", certificatesv1.KubeAPIServerClientKubeletSignerName),
	)}
	return clustercache.SetupWithManager(ctx, mgr, options, controller.Options{MaxConcurrentReconciles: shared.ClusterCache.Concurrency})
}
