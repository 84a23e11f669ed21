package mcs

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Render returns current with the given shape, or a new ServiceImport if that is nil. It keeps the labels and
// annotations that others have added. derived is nil if the import has no Service.
func Render(key types.NamespacedName, shape Shape, derived *corev1.Service, current *mcsv1.ServiceImport) *mcsv1.ServiceImport {
	imp := current.DeepCopy()
	if imp == nil {
		imp = &mcsv1.ServiceImport{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	}
	metav1.SetMetaDataLabel(&imp.ObjectMeta, ImportedLabel, "true")
	metav1.SetMetaDataAnnotation(&imp.ObjectMeta, DerivedServiceAnnotation, DerivedName(key))
	replaceExported(imp, exportedLabelsAnnotation, imp.Labels, shape.Labels)
	replaceExported(imp, exportedAnnotationsAnnotation, imp.Annotations, shape.Annotations)

	imp.Spec = *shape.Spec.DeepCopy()
	if imp.Spec.IPs = addressesOf(derived); len(imp.Spec.IPs) > 0 {
		imp.Spec.IPFamilies = slices.Clone(derived.Spec.IPFamilies)
	}
	if derived == nil {
		delete(imp.Annotations, DerivedServiceAnnotation)
	}
	return imp
}

// replaceExported puts exported in the place of those entries whose keys the annotation record lists.
func replaceExported(imp *mcsv1.ServiceImport, record string, entries, exported map[string]string) {
	for key := range exportedPart(imp, record, entries) {
		delete(entries, key)
	}
	maps.Copy(entries, exported)
	if delete(imp.Annotations, record); len(exported) > 0 {
		imp.Annotations[record] = strings.Join(slices.Sorted(maps.Keys(exported)), ",")
	}
}

func exportedPart(imp *mcsv1.ServiceImport, record string, entries map[string]string) map[string]string {
	part := map[string]string{}
	for key := range strings.SplitSeq(imp.Annotations[record], ",") {
		if value, ok := entries[key]; ok && !slices.Contains(reservedKeys, key) {
			part[key] = value
		}
	}
	return part
}

// shapeOf undoes Render.
func shapeOf(imp *mcsv1.ServiceImport) Shape {
	shape := Shape{
		Spec:        imp.Spec,
		Labels:      exportedPart(imp, exportedLabelsAnnotation, imp.Labels),
		Annotations: exportedPart(imp, exportedAnnotationsAnnotation, imp.Annotations),
	}
	shape.Spec.IPs = nil
	return shape
}

// Attach returns someone else's import with the name of its derived Service and, unless its author gave it
// addresses, with that Service's.
func Attach(foreign *mcsv1.ServiceImport, derived *corev1.Service) *mcsv1.ServiceImport {
	imp := foreign.DeepCopy()
	metav1.SetMetaDataAnnotation(&imp.ObjectMeta, DerivedServiceAnnotation, derived.Name)
	if delete(imp.Annotations, assignedIPsAnnotation); !hasOwnIPs(foreign) {
		imp.Spec.IPs = addressesOf(derived)
		imp.Annotations[assignedIPsAnnotation] = strings.Join(imp.Spec.IPs, ",")
	}
	return imp
}

func hasOwnIPs(foreign *mcsv1.ServiceImport) bool {
	return len(foreign.Spec.IPs) > 0 && strings.Join(foreign.Spec.IPs, ",") != foreign.Annotations[assignedIPsAnnotation]
}

// Detach undoes Attach.
func Detach(foreign *mcsv1.ServiceImport) *mcsv1.ServiceImport {
	imp := foreign.DeepCopy()
	if !hasOwnIPs(foreign) {
		imp.Spec.IPs = nil
	}
	delete(imp.Annotations, assignedIPsAnnotation)
	delete(imp.Annotations, DerivedServiceAnnotation)
	return imp
}
