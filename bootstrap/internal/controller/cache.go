package controller

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// TrimCache makes the manager's cache hold only what the Reconciler reads.
func TrimCache(options *cache.Options) {
	options.DefaultTransform = trim
	upstreamProvider.Cache(options)
}

// trim may change its argument: the informer hands it a fresh object. Configs
// stay whole, because patches are computed from them.
func trim(in any) (any, error) {
	object, ok := in.(client.Object)
	if !ok {
		return in, nil
	}
	object.SetManagedFields(nil)
	switch typed := in.(type) {
	case *clusterv1.Machine:
		trimMachine(typed)
	case *metav1.PartialObjectMetadata:
		// Only Secrets have a namespace and are many. kubectl's last-applied
		// annotation would bring their data into memory.
		if typed.Namespace != "" {
			typed.Labels = only(typed.Labels, clusterv1.ProviderNameLabel)
			typed.Annotations = only(typed.Annotations, inputsAnnotation)
		}
	}
	return in, nil
}

func trimMachine(machine *clusterv1.Machine) {
	machine.Labels = only(machine.Labels, clusterv1.MachineControlPlaneLabel)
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

func only(all map[string]string, key string) map[string]string {
	if value, ok := all[key]; ok {
		return map[string]string{key: value}
	}
	return nil
}
