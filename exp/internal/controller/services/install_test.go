package services_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcscrd "sigs.k8s.io/mcs-api/config/crd"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/coredns"
	"github.com/werft-capi/werft/exp/internal/corefile"
	"github.com/werft-capi/werft/exp/internal/runner"
)

const plainCorefile = ".:53 {\n    kubernetes cluster.local {\n        ttl 30\n    }\n}\n"

var (
	dnsMeta  = metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "coredns"}
	roleMeta = metav1.ObjectMeta{Name: coredns.RoleName}
)

func crd(name string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// runCoreDNS adds what kubeadm would, until the test ends.
func (s *site) runCoreDNS(image, text string) {
	labels := map[string]string{"k8s-app": "kube-dns"}
	objects := []client.Object{
		&corev1.ConfigMap{ObjectMeta: dnsMeta, Data: map[string]string{"Corefile": text}},
		&appsv1.Deployment{ObjectMeta: dnsMeta, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				ServiceAccountName: "dns", Containers: []corev1.Container{{Name: "coredns", Image: image}},
			}},
		}},
	}
	s.Create(objects...)
	s.Cleanup(func() {
		for _, obj := range append(objects, &rbacv1.ClusterRole{ObjectMeta: roleMeta}, &rbacv1.ClusterRoleBinding{ObjectMeta: roleMeta}) {
			assert.NoError(s, client.IgnoreNotFound(s.client.Delete(context.Background(), obj)))
		}
	})
	s.finishRollout()
}

func (s *site) setCoreDNSImage(image string) {
	deployment := &appsv1.Deployment{ObjectMeta: dnsMeta}
	s.Edit(deployment, func() { deployment.Spec.Template.Spec.Containers[0].Image = image })
}

// finishRollout does the work of the Deployment controller.
func (s *site) finishRollout() {
	await(s, &appsv1.Deployment{ObjectMeta: dnsMeta}, func(c *assert.CollectT, d *appsv1.Deployment) {
		d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
		assert.NoError(c, s.client.Status().Update(s.Context(), d))
	})
}

func (s *site) awaitCorefile(want string) {
	s.Helper()
	await(s, &corev1.ConfigMap{ObjectMeta: dnsMeta}, func(c *assert.CollectT, config *corev1.ConfigMap) { assert.Equal(c, want, config.Data["Corefile"]) })
}

func (s *site) awaitDNS(reason string) string {
	s.Helper()
	return s.awaitReason(meshv1.DNSConfiguredCondition, reason)
}

// awaitRestart waits until the pods are to be replaced by ones with the zone, or without it.
func (s *site) awaitRestart(withZone bool) {
	s.Helper()
	await(s, &appsv1.Deployment{ObjectMeta: dnsMeta}, func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, withZone, len(d.Spec.Template.Annotations) > 0)
	})
}

func withZone(t *testing.T, text string) string {
	text, err := corefile.Add(text)
	require.NoError(t, err)
	return text
}

// resources reduces writes to the kinds that they went to, in order.
func resources(writes []string) []string {
	var kinds []string
	for _, write := range writes {
		parts := strings.Split(write, "/")
		kinds = append(kinds, parts[len(parts)-2])
	}
	return slices.Compact(kinds)
}

func TestCoreDNSGetsTheZoneOnlyWhileItCanTakeIt(t *testing.T) {
	w := newWorld(t)
	west := w.west
	west.awaitDNS(meshv1.CoreDNSNotFoundReason)
	west.takeWrites()
	west.runCoreDNS("registry.k8s.io/coredns/coredns:v1.12.1", plainCorefile)
	assert.Contains(t, west.awaitDNS(meshv1.CoreDNSTooOldReason), "dns.imageTag")
	west.setCoreDNSImage("mirror.invalid:5000/coredns:latest")
	west.awaitDNS(meshv1.CoreDNSVersionUnknownReason)
	west.setCoreDNSImage("mirror.invalid:5000/coredns:v1.12.2-vendor.1@sha256:" + strings.Repeat("0", 64))
	west.awaitDNS(meshv1.CoreDNSRollingOutReason)
	assert.Empty(t, west.takeWrites(), "old pods still run")

	west.finishRollout()
	west.awaitRestart(true)
	assert.Equal(t, []string{"clusterroles", "clusterrolebindings", "configmaps", "deployments"}, resources(west.takeWrites()))
	west.awaitCorefile(withZone(t, plainCorefile))
	assert.Equal(t, "dns", await(west, &rbacv1.ClusterRoleBinding{ObjectMeta: roleMeta}).Subjects[0].Name)
	west.finishRollout()
	west.awaitDNS(meshv1.DNSConfiguredCondition)

	t.Log("the ConfigMap is replaced, and the role deleted")
	edited := "# ours\n" + plainCorefile
	require.NoError(t, west.client.Update(t.Context(), &corev1.ConfigMap{ObjectMeta: dnsMeta, Data: map[string]string{"Corefile": edited}}))
	west.awaitCorefile(withZone(t, edited))
	west.Delete(&rbacv1.ClusterRole{ObjectMeta: roleMeta})
	await(west, &rbacv1.ClusterRole{ObjectMeta: roleMeta})

	t.Log("a downgrade takes the zone out")
	west.setCoreDNSImage("coredns:1.11.4")
	west.awaitCorefile(edited)
	west.awaitRestart(false)
	west.finishRollout()
	west.AwaitGone(&rbacv1.ClusterRole{ObjectMeta: roleMeta})

	t.Log("a zone of the user's own stays, whatever the mesh is told")
	config := &corev1.ConfigMap{ObjectMeta: dnsMeta}
	west.Edit(config, func() { config.Data["Corefile"] = "." })
	west.setCoreDNSImage("coredns:1.13.1")
	west.awaitDNS(meshv1.CorefileUnsupportedReason)
	west.takeWrites()
	west.Edit(config, func() { config.Data["Corefile"] = withZone(t, plainCorefile) })
	west.awaitDNS(meshv1.DNSConfiguredCondition)
	w.east.Edit(w.mesh, func() { w.mesh.Spec.Services.DNS = meshv1.ClusterSetDNSNone })
	w.east.awaitDNS(meshv1.DNSConfiguredCondition)
	assert.Empty(t, west.takeWrites())
}

func TestALeavingMemberIsCleanedInReverseAndKeepsWhatIsItsOwn(t *testing.T) {
	w, both, solo := newBusyWorld(t)
	east, west := w.east, w.west
	west.runCoreDNS("coredns:1.13.1", plainCorefile)
	west.awaitRestart(true)
	west.finishRollout()
	west.awaitDNS(meshv1.DNSConfiguredCondition)
	foreign := w.app("theirs").imported()
	foreign.Spec = mcsv1.ServiceImportSpec{Type: mcsv1.ClusterSetIP, Ports: []mcsv1.ServicePort{{Port: 5432}}}
	west.Create(foreign)
	await(west, foreign, func(c *assert.CollectT, imp *mcsv1.ServiceImport) { assert.NotEmpty(c, imp.Spec.IPs) })

	member := await(east, west.member())
	east.Delete(member)
	leave := func() string {
		result, err := w.set.Leave(t.Context(), member, west.client)
		require.NoError(t, err)
		return runner.ConditionFor(result, nil).Reason
	}
	assert.Equal(t, meshv1.LeavingReason, leave())
	east.awaitEndpoints(both, "east 10.1.0.1")
	east.AwaitGone(solo.imported(), solo.derived())
	west.AwaitGone(both.imported(), both.derived(), w.app("theirs").derived())
	assert.Empty(t, west.endpoints(t, both))
	assert.Empty(t, await(west, both.export()).Status.Conditions)
	assert.Empty(t, await(west, foreign).Spec.IPs)
	assert.Empty(t, foreign.Annotations)
	west.awaitCorefile(plainCorefile)
	west.awaitRestart(false)
	await(west, &rbacv1.ClusterRoleBinding{ObjectMeta: roleMeta})

	west.Delete(foreign)
	west.finishRollout()
	require.Equal(t, clusterv1.ReadyReason, leave())
	west.AwaitGone(&rbacv1.ClusterRoleBinding{ObjectMeta: roleMeta}, &rbacv1.ClusterRole{ObjectMeta: roleMeta}, crd(mcsv1.ServiceImportFullName))
	assert.Zero(t, await(west, crd(mcsv1.ServiceExportFullName)).DeletionTimestamp, "the user's exports would go with it")
	assert.Equal(t, clusterv1.ReadyReason, leave())
}

func TestCRDsAreRestoredButNeverDowngradedOrTakenOver(t *testing.T) {
	w := newWorld(t)
	west, imports := w.west, crd(mcsv1.ServiceImportFullName)
	restartAfter := func(change func()) {
		w.stopManager()
		west.Edit(imports, change)
		w.startManager()
	}
	shipped := await(west, imports).Labels[mcscrd.ReleaseVersionLabel]
	for _, test := range []struct{ found, want string }{{"v0.4.0", shipped}, {"v9.0.0", "v9.0.0"}} {
		restartAfter(func() { imports.Labels[mcscrd.ReleaseVersionLabel] = test.found })
		w.awaitCurrent(west)
		assert.Equal(t, test.want, await(west, imports).Labels[mcscrd.ReleaseVersionLabel])
	}

	restartAfter(func() { imports.Labels, imports.Spec.Versions[0].Served = nil, false })
	assert.Contains(t, west.awaitReason(meshv1.ServicesSharedCondition, meshv1.CRDUnusableReason), "v1alpha1")
	west.awaitReason(meshv1.PoliciesWatchedCondition, meshv1.PoliciesWatchedCondition)
	for range 2 { // The second time, the manager is watching it.
		west.Delete(imports)
		deleted := imports.UID
		await(west, imports, func(c *assert.CollectT, crd *apiextensionsv1.CustomResourceDefinition) {
			assert.NotEqual(c, deleted, crd.UID)
		})
		w.awaitCurrent(west)
	}
}
