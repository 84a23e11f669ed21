package controller

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
)

// sharedContents is how many file contents are shared: those of dozens of templates, in at most 2.5 MiB.
const sharedContents = 256

// TrimCache makes the manager's cache hold only what the Reconciler reads.
func TrimCache(options *cache.Options) {
	options.DefaultTransform = trimmer{contents: lru.New(sharedContents)}.trim
	providerconflict.Cache(options)
}

type trimmer struct {
	// contents maps recently seen file contents to themselves.
	contents *lru.Cache
}

// trim may change its argument: the informer hands it a fresh object. Configs
// stay whole, because patches are computed from them.
func (t trimmer) trim(in any) (any, error) {
	object, ok := in.(client.Object)
	if !ok {
		return in, nil
	}
	object.SetManagedFields(nil)
	switch typed := in.(type) {
	case *bootstrapv1.KubeadmConfig:
		t.shareFiles(typed.Spec.Files)
	case *bootstrapv1.KubeadmConfigTemplate, *controlplanev1.KubeadmControlPlane, *controlplanev1.KubeadmControlPlaneTemplate:
		object.SetAnnotations(nil)
		t.shareFiles(configSpecOf(object).Files)
	case *clusterv1.ClusterClass:
		*typed = clusterv1.ClusterClass{ObjectMeta: typed.ObjectMeta, Spec: clusterv1.ClusterClassSpec{Patches: typed.Spec.Patches}}
		typed.Annotations = nil
	case *clusterv1.Cluster:
		delete(typed.Annotations, corev1.LastAppliedConfigAnnotation)
		typed.Spec.Topology = clusterv1.Topology{ClassRef: typed.Spec.Topology.ClassRef}
	case *clusterv1.Machine:
		trimMachine(typed)
	case *metav1.PartialObjectMetadata:
		// Only Secrets have a namespace and are many. kubectl's last-applied
		// annotation would bring their data into memory.
		if typed.Namespace != "" {
			typed.Labels = reconcile.KeepKeys(typed.Labels, clusterv1.ProviderNameLabel, clusterctlv1.ClusterctlMoveLabel, move.CopyLabel)
			typed.Annotations = reconcile.KeepKeys(typed.Annotations, inputsAnnotation, move.CopyAnnotation)
		}
	}
	return in, nil
}

// shareFiles keeps one copy of a file for all configs that were made from one
// template. Files are most of a config.
func (t trimmer) shareFiles(files []bootstrapv1.File) {
	for i, file := range files {
		if shared, known := t.contents.Get(file.Content); known {
			files[i].Content = shared.(string)
		} else {
			t.contents.Add(file.Content, file.Content)
		}
	}
}

func trimMachine(machine *clusterv1.Machine) {
	machine.Labels = reconcile.KeepKeys(machine.Labels, clusterv1.MachineControlPlaneLabel)
	machine.Annotations, machine.OwnerReferences, machine.Finalizers = nil, nil, nil
	machine.Spec = clusterv1.MachineSpec{
		ClusterName: machine.Spec.ClusterName,
		Bootstrap:   machine.Spec.Bootstrap,
		Version:     machine.Spec.Version,
		ProviderID:  machine.Spec.ProviderID,
	}
	unused := func(c metav1.Condition) bool { return c.Type != clusterv1.MachineInfrastructureReadyCondition }
	machine.Status = clusterv1.MachineStatus{
		NodeRef:    machine.Status.NodeRef,
		Conditions: slices.Clone(slices.DeleteFunc(machine.Status.Conditions, unused)),
	}
}
