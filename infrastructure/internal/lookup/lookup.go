// Package lookup finds the Cluster API objects that an object belongs to.
package lookup

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Cluster returns the Cluster that an object belongs to, or nil if there is none. It must not be changed.
func Cluster(ctx context.Context, c client.Reader, obj client.Object) (*clusterv1.Cluster, error) {
	name := ClusterName(obj)
	if name == "" {
		return nil, nil
	}
	return reconcile.GetShared(ctx, c, obj.GetNamespace(), name, &clusterv1.Cluster{})
}

// ClusterName returns the name of the Cluster that an object is or belongs to, or nothing.
func ClusterName(obj metav1.Object) string {
	if _, isCluster := obj.(*clusterv1.Cluster); isCluster {
		return obj.GetName()
	}
	if name := obj.GetLabels()[clusterv1.ClusterNameLabel]; name != "" {
		return name
	}
	return ownerName(obj, clusterv1.ClusterKind)
}

// Machine returns the Machine that owns an object, or nil if there is none.
func Machine(ctx context.Context, c client.Reader, obj client.Object, opts ...client.GetOption) (*clusterv1.Machine, error) {
	name := ownerName(obj, "Machine")
	if name == "" {
		return nil, nil
	}
	return reconcile.Get(ctx, c, obj.GetNamespace(), name, &clusterv1.Machine{}, opts...)
}

// BootstrapSecret returns the Secret with a Machine's bootstrap data, or nil if there is none. machine may be nil.
func BootstrapSecret(ctx context.Context, c client.Reader, machine *clusterv1.Machine) (*corev1.Secret, error) {
	if machine == nil || machine.Spec.Bootstrap.DataSecretName == nil {
		return nil, nil
	}
	return reconcile.Get(ctx, c, machine.Namespace, *machine.Spec.Bootstrap.DataSecretName, &corev1.Secret{})
}

// HetznerCluster returns a Cluster's infrastructure, or nil if it is missing or another provider's.
// It must not be changed. cluster may be nil.
func HetznerCluster(ctx context.Context, c client.Reader, cluster *clusterv1.Cluster) (*infrav1.HetznerCluster, error) {
	if cluster == nil || cluster.Spec.InfrastructureRef.Kind != "HetznerCluster" {
		return nil, nil
	}
	return reconcile.GetShared(ctx, c, cluster.Namespace, cluster.Spec.InfrastructureRef.Name, &infrav1.HetznerCluster{})
}

// KubeadmControlPlaneKind is the kind of control plane whose settings the provider knows.
const KubeadmControlPlaneKind = "KubeadmControlPlane"

// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanes,verbs=get

// KubeadmControlPlane returns a Cluster's control plane, or nil if it is missing or of another kind. The kind need not
// be installed, and is not cached, so api must read from the API server.
func KubeadmControlPlane(ctx context.Context, api client.Reader, cluster *clusterv1.Cluster) (*controlplanev1.KubeadmControlPlane, error) {
	if cluster.Spec.ControlPlaneRef.Kind != KubeadmControlPlaneKind {
		return nil, nil
	}
	return reconcile.Get(ctx, api, cluster.Namespace, cluster.Spec.ControlPlaneRef.Name, &controlplanev1.KubeadmControlPlane{})
}

func ownerName(obj metav1.Object, kind string) string {
	for _, ref := range obj.GetOwnerReferences() {
		if ref.Kind == kind && strings.HasPrefix(ref.APIVersion, clusterv1.GroupVersion.Group+"/") {
			return ref.Name
		}
	}
	return ""
}

// ClusterIndex finds objects by the name of their Cluster.
const ClusterIndex = "cluster"

// IndexByCluster adds ClusterIndex for each of the kinds.
func IndexByCluster(ctx context.Context, indexer client.FieldIndexer, kinds ...client.Object) error {
	for _, kind := range kinds {
		if err := indexer.IndexField(ctx, kind, ClusterIndex, func(obj client.Object) []string { return []string{ClusterName(obj)} }); err != nil {
			return err
		}
	}
	return nil
}

// InClusterOf selects the objects of the Cluster that obj is, or belongs to. Their kind needs ClusterIndex.
func InClusterOf(obj client.Object) []client.ListOption {
	return []client.ListOption{client.InNamespace(obj.GetNamespace()), client.MatchingFields{ClusterIndex: ClusterName(obj)}}
}
