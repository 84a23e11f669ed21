package released

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AddSibling scales up as a MachineSet would. It takes a stored infrastructure machine or bootstrap config, and
// creates a new Machine and, from the template that obj came from, a new object of its kind. A new infrastructure
// machine gets the bootstrap data of the old one.
func (o Objects) AddSibling(tb testing.TB, c client.Client, obj *unstructured.Unstructured) (machine, sibling *unstructured.Unstructured) {
	tb.Helper()
	template := o.named(tb, obj.GetKind()+"Template", obj.GetAnnotations()[clusterv1.TemplateClonedFromNameAnnotation])
	old := As[clusterv1.Machine](tb, o.named(tb, "Machine", metav1.GetControllerOf(obj).Name))
	name := template.GetName() + "-" + rand.String(5)

	owner := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: name, Labels: old.Labels}, Spec: old.Spec}
	owner.Spec.ProviderID, owner.Spec.InfrastructureRef.Name, owner.Spec.Bootstrap.ConfigRef.Name = "", name, name
	if obj.GetKind() == old.Spec.Bootstrap.ConfigRef.Kind {
		owner.Spec.Bootstrap.DataSecretName = nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(owner)
	require.NoError(tb, err)
	machine = &unstructured.Unstructured{Object: fields}
	machine.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("Machine"))
	require.NoError(tb, c.Create(tb.Context(), machine))

	spec, _, err := unstructured.NestedMap(template.Object, "spec", "template", "spec")
	require.NoError(tb, err)
	sibling = &unstructured.Unstructured{}
	sibling.SetGroupVersionKind(obj.GroupVersionKind())
	sibling.SetNamespace(old.Namespace)
	sibling.SetName(name)
	sibling.SetLabels(maps.Clone(old.Labels))
	sibling.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(machine, machine.GroupVersionKind())})
	sibling.Object["spec"] = spec
	require.NoError(tb, c.Create(tb.Context(), sibling))
	return machine, sibling
}

// Workers returns the objects that belong to a MachineDeployment.
func (o Objects) Workers() (found Objects) {
	for _, obj := range o {
		if obj.GetLabels()[clusterv1.MachineDeploymentNameLabel] != "" {
			found = append(found, obj)
		}
	}
	return found
}

func (o Objects) named(tb testing.TB, kind, name string) *unstructured.Unstructured {
	tb.Helper()
	for _, obj := range o.OfKind(kind) {
		if obj.GetName() == name {
			return obj
		}
	}
	require.FailNow(tb, "the recording has no "+kind+" "+name)
	return nil
}
