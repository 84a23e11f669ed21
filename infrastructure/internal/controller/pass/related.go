package pass

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Cluster returns the Cluster that an object belongs to, or nil if there is none. It must not be changed.
func Cluster(ctx context.Context, c client.Reader, obj client.Object) (*clusterv1.Cluster, error) {
	name := ClusterName(obj)
	if name == "" {
		return nil, nil
	}
	return Peek(ctx, c, obj.GetNamespace(), name, &clusterv1.Cluster{})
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
func Machine(ctx context.Context, c client.Reader, obj client.Object) (*clusterv1.Machine, error) {
	name := ownerName(obj, "Machine")
	if name == "" {
		return nil, nil
	}
	return Find(ctx, c, obj.GetNamespace(), name, &clusterv1.Machine{})
}

// HetznerCluster returns a Cluster's infrastructure, or nil if it is missing or another provider's.
// It must not be changed. cluster may be nil.
func HetznerCluster(ctx context.Context, c client.Reader, cluster *clusterv1.Cluster) (*infrav1.HetznerCluster, error) {
	if cluster == nil || cluster.Spec.InfrastructureRef.Kind != "HetznerCluster" {
		return nil, nil
	}
	return Peek(ctx, c, cluster.Namespace, cluster.Spec.InfrastructureRef.Name, &infrav1.HetznerCluster{})
}

// Find reads an object into obj and returns it, or returns nil if there is none.
func Find[T client.Object](ctx context.Context, c client.Reader, namespace, name string, obj T, opts ...client.GetOption) (T, error) {
	var none T
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj, opts...); err != nil {
		return none, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// Peek is Find for an object that is only read. It shares its content with the cache.
func Peek[T client.Object](ctx context.Context, c client.Reader, namespace, name string, obj T) (T, error) {
	return Find(ctx, c, namespace, name, obj, client.UnsafeDisableDeepCopy)
}

func ownerName(obj metav1.Object, kind string) string {
	for _, ref := range obj.GetOwnerReferences() {
		if ref.Kind == kind && strings.HasPrefix(ref.APIVersion, clusterv1.GroupVersion.Group+"/") {
			return ref.Name
		}
	}
	return ""
}
