// Package fakeapi is an API server in memory, for the quick tests of werft-hetzner's packages.
package fakeapi

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// The objects that Meta describes are in this namespace and belong to this Cluster.
const (
	Namespace   = "team"
	ClusterName = "demo"
)

// Builder returns the builder of a client with the provider's kinds and lookup.ClusterIndex.
func Builder(objects ...client.Object) *fake.ClientBuilder {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), controlplanev1.AddToScheme(scheme), infrav1.AddToScheme(scheme)))
	b := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithStatusSubresource(&clusterv1.Machine{})
	for _, kind := range []client.Object{
		&infrav1.HetznerCluster{}, &infrav1.HCloudMachine{}, &infrav1.HCloudMachineTemplate{}, &infrav1.HCloudRemediation{},
		&infrav1.HetznerBareMetalMachine{}, &infrav1.HetznerBareMetalMachineTemplate{}, &infrav1.HetznerBareMetalRemediation{},
	} {
		b.WithStatusSubresource(kind).WithIndex(kind, lookup.ClusterIndex, func(obj client.Object) []string { return []string{lookup.ClusterName(obj)} })
	}
	return b
}

// New returns a client that holds the objects.
func New(objects ...client.Object) client.WithWatch { return Builder(objects...).Build() }

// Runner returns a Runner that reads and writes through c, and drops events.
func Runner(c client.Client, clock clock.PassiveClock) runner.Runner {
	return runner.Runner{Runner: reconcile.Runner{Client: c, APIReader: c, Recorder: &events.FakeRecorder{}, Clock: clock}}
}

// Meta returns the metadata of an object of the Cluster.
func Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: Namespace, Name: name, Generation: 1, Labels: map[string]string{clusterv1.ClusterNameLabel: ClusterName}}
}

// Cluster returns the Cluster. Its HetznerCluster has the same name.
func Cluster() *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{ObjectMeta: Meta(ClusterName)}
	cluster.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: "HetznerCluster", Name: ClusterName}
	return cluster
}
