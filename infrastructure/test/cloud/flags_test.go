package cloud_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestUnreadableAbandonNeitherDeletesNorLetsGo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	kept, deleted := f.add("kept"), f.add("deleted")
	f.up()

	annotate(w, kept.hcloud, infrav1.AbandonAnnotation, "ture")
	w.delete(kept.hcloud)
	w.condition(kept.hcloud, clusterv1.DeletingCondition, infrav1.InvalidAnnotationReason, "ture")
	annotate(w, kept.hcloud, infrav1.AbandonAnnotation, " True\n")
	w.gone(kept.hcloud)

	annotate(w, f.hetzner, infrav1.AbandonAnnotation, "")
	w.restart() // Its cache then holds the annotation before the deletion.
	w.delete(deleted.hcloud)
	w.condition(deleted.hcloud, clusterv1.DeletingCondition, infrav1.InvalidAnnotationReason, "demo")
	assert.Zero(t, w.writes("DELETE *"))
	edit(w, f.hetzner, func(c *infrav1.HetznerCluster) { delete(c.Annotations, infrav1.AbandonAnnotation) })
	w.gone(deleted.hcloud)
	assert.Equal(t, "kept", one(t, w.project().Servers).Name)
}

func TestUnreadableSkipNamespacePausesItsObjects(t *testing.T) {
	t.Parallel()
	w := newIdleWorld(t, eventDriven)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespaces[0]}}
	f := w.newFleet()
	m := f.add("worker")
	annotate(w, namespace, infrav1.SkipNamespaceAnnotation, "ture")
	w.start()
	w.condition(f.hetzner, clusterv1.PausedCondition, infrav1.InvalidAnnotationReason, infrav1.SkipNamespaceAnnotation)
	w.condition(m.hcloud, clusterv1.PausedCondition, infrav1.InvalidAnnotationReason, infrav1.SkipNamespaceAnnotation)
	assert.Zero(t, w.writes(""))

	annotate(w, namespace, infrav1.SkipNamespaceAnnotation, "False")
	f.up()
	w.condition(m.hcloud, clusterv1.PausedCondition, clusterv1.NotPausedReason)
}
