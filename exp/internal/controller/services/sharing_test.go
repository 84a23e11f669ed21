package services_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/mcs"
)

// app is the objects of one name. Each method returns a new one.
type app metav1.ObjectMeta

func (w *world) app(name string) app { return app(w.meta(name)) }

func (a app) export() *mcsv1.ServiceExport {
	return &mcsv1.ServiceExport{ObjectMeta: metav1.ObjectMeta(a)}
}

func (a app) imported() *mcsv1.ServiceImport {
	return &mcsv1.ServiceImport{ObjectMeta: metav1.ObjectMeta(a)}
}

func (a app) service() *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta(a), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "web", Port: 80}}}}
}

func (a app) derived() *corev1.Service {
	a.Name = mcs.DerivedName(client.ObjectKey{Namespace: a.Namespace, Name: a.Name})
	return a.service()
}

// slice does the work of the EndpointSlice controller.
func (a app) slice(number int, addresses ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: a.Namespace, Name: fmt.Sprint(a.Name, "-", number), Labels: map[string]string{discoveryv1.LabelServiceName: a.Name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("web"), Port: new(int32(8080))}},
	}
	for _, address := range addresses {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}, Zone: new("fsn1")})
	}
	return slice
}

func (s *site) publish(a app, address string) {
	s.Helper()
	s.Create(a.service(), a.slice(1, address), a.export())
}

// endpoints are those that kube-proxy would serve, each as "cluster address".
func (s *site) endpoints(t require.TestingT, a app) (endpoints []string) {
	var list discoveryv1.EndpointSliceList
	require.NoError(t, s.client.List(s.Context(), &list, client.InNamespace(a.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: a.derived().Name}))
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			endpoints = append(endpoints, slice.Labels[mcsv1.LabelSourceCluster]+" "+endpoint.Addresses[0])
		}
	}
	return endpoints
}

func (s *site) awaitEndpoints(a app, want ...string) {
	s.Helper()
	s.eventually(func(c *assert.CollectT) { assert.ElementsMatch(c, want, s.endpoints(c, a), s.name) })
}

func hasReason(c *assert.CollectT, conditions []metav1.Condition, conditionType, reason string) {
	condition := meta.FindStatusCondition(conditions, conditionType)
	require.NotNil(c, condition, "no condition %s", conditionType)
	assert.Equal(c, reason, condition.Reason, condition.Message)
}

// awaitExport returns the condition's message.
func (s *site) awaitExport(a app, conditionType, reason string) string {
	s.Helper()
	export := await(s, a.export(), func(c *assert.CollectT, e *mcsv1.ServiceExport) {
		hasReason(c, e.Status.Conditions, conditionType, reason)
	})
	return meta.FindStatusCondition(export.Status.Conditions, conditionType).Message
}

func (s *site) awaitImport(a app, reason string, clusters ...string) *mcsv1.ServiceImport {
	s.Helper()
	return await(s, a.imported(), func(c *assert.CollectT, imp *mcsv1.ServiceImport) {
		hasReason(c, imp.Status.Conditions, "Ready", reason)
		var got []string
		for _, each := range imp.Status.Clusters {
			got = append(got, each.Cluster)
		}
		assert.Equal(c, clusters, got)
	})
}

func TestAnExportIsImportedEverywhereUntilTheLastOneGoes(t *testing.T) {
	w := newWorld(t)
	east, west, cart := w.east, w.west, w.app("cart")

	export, service := cart.export(), cart.service()
	export.Spec.ExportedLabels = map[string]string{"team": "shop"}
	east.Create(export)
	east.awaitExport(cart, "Valid", "NoService")
	service.Spec.SessionAffinity, service.Spec.TrafficDistribution = corev1.ServiceAffinityClientIP, new("PreferSameZone")
	east.Create(service, cart.slice(1, "10.1.0.1"), cart.slice(2, "10.1.0.2"))
	east.awaitExport(cart, "Ready", "Exported")
	for _, s := range []*site{east, west} {
		imp, derived := s.awaitImport(cart, "Ready", "east"), await(s, cart.derived())
		assert.Equal(t, derived.Spec.ClusterIPs, imp.Spec.IPs)
		assert.Equal(t, derived.Name, imp.Annotations["multicluster.kubernetes.io/derived-service"])
		assert.Equal(t, "shop", imp.Labels["team"])
		assert.Equal(t, service.Spec.SessionAffinityConfig, derived.Spec.SessionAffinityConfig)
		s.awaitEndpoints(cart, "east 10.1.0.1", "east 10.1.0.2")
		s.takeWrites()
	}

	t.Log("a change rewrites one slice, and a new manager nothing")
	changed := cart.slice(2)
	east.Edit(changed, func() { changed.Endpoints[0].Addresses[0] = "10.1.0.3" })
	for _, s := range []*site{east, west} {
		s.awaitEndpoints(cart, "east 10.1.0.1", "east 10.1.0.3")
		name := mcs.SliceName(client.ObjectKeyFromObject(export), "east", changed)
		assert.Equal(t, []string{"PUT /apis/discovery.k8s.io/v1/namespaces/" + w.namespace + "/endpointslices/" + name}, s.takeWrites())
	}
	w.stopManager()
	w.startManager()
	w.awaitCurrent(east, west)
	assert.Empty(t, append(east.takeWrites(), west.takeWrites()...))

	t.Log("what is deleted or edited comes back, with the same address")
	ips, imp := await(west, cart.imported()).Spec.IPs, cart.imported()
	west.Delete(cart.derived())
	assert.Equal(t, ips, await(west, cart.derived()).Spec.ClusterIPs)
	require.NoError(t, west.client.DeleteAllOf(t.Context(), &discoveryv1.EndpointSlice{}, client.InNamespace(w.namespace)))
	west.awaitEndpoints(cart, "east 10.1.0.1", "east 10.1.0.3")
	mirror := &discoveryv1.EndpointSlice{ObjectMeta: w.meta(mcs.SliceName(client.ObjectKeyFromObject(export), "east", changed))}
	west.Edit(mirror, func() { delete(mirror.Labels, mcs.ImportedLabel) })
	await(west, mirror, func(c *assert.CollectT, slice *discoveryv1.EndpointSlice) {
		assert.Contains(c, slice.Labels, mcs.ImportedLabel)
	})
	west.Edit(imp, func() { imp.Spec.Ports[0].Port = 1 })
	await(west, imp, func(c *assert.CollectT, imp *mcsv1.ServiceImport) { assert.EqualValues(c, 80, imp.Spec.Ports[0].Port) })

	t.Log("a second export is merged, but for an address that is not its own")
	headless := cart.service()
	headless.Spec.ClusterIP = corev1.ClusterIPNone
	west.Create(headless, cart.slice(1, "10.2.0.1", "10.1.0.9"), cart.export())
	assert.Contains(t, west.awaitExport(cart, "Ready", "Failed"), "10.2.0.0/16")
	for _, s := range []*site{east, west} {
		s.awaitExport(cart, "Conflict", "TypeConflict,SessionAffinityConflict,SessionAffinityConfigConflict,LabelsConflict,TrafficDistributionConflict")
		assert.Equal(t, mcsv1.ClusterSetIP, s.awaitImport(cart, "Ready", "east", "west").Spec.Type)
		s.awaitEndpoints(cart, "east 10.1.0.1", "east 10.1.0.3", "west 10.2.0.1")
	}

	t.Log("it decides once the first has gone")
	east.Delete(export)
	west.awaitExport(cart, "Conflict", "NoConflicts")
	imp = east.awaitImport(cart, "Ready", "west")
	assert.Equal(t, mcsv1.Headless, imp.Spec.Type)
	assert.Empty(t, imp.Spec.IPs)
	assert.NotContains(t, imp.Labels, "team")
	assert.Equal(t, corev1.ClusterIPNone, await(east, cart.derived()).Spec.ClusterIP)
	east.awaitEndpoints(cart, "west 10.2.0.1")

	t.Log("the last one goes while no manager runs")
	w.stopManager()
	west.Delete(cart.export())
	w.startManager()
	for _, s := range []*site{east, west} {
		s.AwaitGone(cart.imported(), cart.derived())
		s.awaitEndpoints(cart)
		await(s, cart.service())
	}
}

func TestOnlyNamespacesInTheSetImport(t *testing.T) {
	w := newWorld(t)
	east, west := w.east, w.west
	system, late := app{Namespace: metav1.NamespaceSystem, Name: w.namespace}, app{Namespace: management.Namespace(t), Name: "late"}
	east.publish(system, "10.1.0.1")
	east.publish(late, "10.1.0.2")
	assert.Contains(t, east.awaitExport(system, "Valid", meshv1.NamespaceExcludedReason), "excludedNamespaces")
	east.awaitImport(late, "Ready", "east")
	west.takeWrites()
	west.AwaitGone(system.imported(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: late.Namespace}})

	west.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: late.Namespace}})
	west.awaitEndpoints(late, "east 10.1.0.2")

	east.Edit(w.mesh, func() { w.mesh.Spec.Services.ExcludedNamespaces = []string{late.Namespace} })
	west.awaitEndpoints(system, "east 10.1.0.1")
	west.AwaitGone(late.imported(), late.derived())

	east.Edit(w.mesh, func() { w.mesh.Spec.Services.ExcludedNamespaces = []string{} })
	west.awaitEndpoints(late, "east 10.1.0.2")
	assert.Empty(t, w.mesh.Spec.Services.ExcludedNamespaces, "an empty list is not the default")
	east.Delete(system.export(), late.export())
	west.AwaitGone(system.derived(), late.derived())
	east.AwaitGone(system.derived())
}

func TestWhatOthersMadeIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	east, west, theirs, taken := w.east, w.west, w.app("theirs"), w.app("taken")

	t.Log("an import gets its Service and its address, and nothing from an export of that name")
	foreign := theirs.imported()
	foreign.Spec = mcsv1.ServiceImportSpec{Type: mcsv1.ClusterSetIP, Ports: []mcsv1.ServicePort{{Port: 5432}}}
	west.Create(foreign.DeepCopy())
	derived := await(west, theirs.derived())
	assert.EqualValues(t, 5432, derived.Spec.Ports[0].Port)
	imp := await(west, theirs.imported(), func(c *assert.CollectT, imp *mcsv1.ServiceImport) {
		assert.Equal(c, derived.Spec.ClusterIPs, imp.Spec.IPs)
	})
	assert.Equal(t, derived.Name, imp.Annotations[mcs.DerivedServiceAnnotation])
	assert.Equal(t, foreign.Spec.Ports, imp.Spec.Ports)
	assert.Zero(t, imp.Status)
	west.takeWrites()
	east.publish(theirs, "10.1.0.1")
	east.awaitEndpoints(theirs, "east 10.1.0.1")
	assert.Empty(t, west.takeWrites())
	east.Delete(theirs.export())
	west.Delete(foreign)
	west.AwaitGone(theirs.derived())

	t.Log("a Service of the derived name is not taken over")
	stranger := taken.derived()
	west.Create(stranger)
	east.publish(taken, "10.1.0.2")
	assert.Empty(t, west.awaitImport(taken, meshv1.NameTakenReason, "east").Spec.IPs)
	west.awaitEndpoints(taken)
	assert.Equal(t, stranger.ResourceVersion, await(west, taken.derived()).ResourceVersion)
	west.Delete(stranger)
	west.awaitImport(taken, "Ready", "east")
	west.awaitEndpoints(taken, "east 10.1.0.2")
}

func TestAnImportSaysWhyItIsNotServed(t *testing.T) {
	w := newWorld(t)
	east, west, cart := w.east, w.west, w.app("cart")
	east.publish(cart, "10.1.0.1")
	ips := west.awaitImport(cart, "Ready", "east").Spec.IPs
	quota := &corev1.ResourceQuota{ObjectMeta: w.meta("none"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceServices: {}}}}
	west.Create(quota)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Spec.Hard}
	require.NoError(t, west.client.Status().Update(t.Context(), quota))
	w.eventually(func(c *assert.CollectT) {
		assert.Error(c, west.client.Create(t.Context(), cart.service(), client.DryRunAll))
	})
	west.Delete(cart.derived())
	assert.Contains(t, west.awaitImport(cart, meshv1.DerivedServiceRefusedReason, "east").Status.Conditions[0].Message, "quota")
	assert.Contains(t, west.awaitReason(meshv1.ServicesSharedCondition, meshv1.WritesFailingReason), "/cart: ")
	west.Delete(quota)
	west.awaitReason(meshv1.ServicesSharedCondition, meshv1.ServicesSharedCondition)
	assert.Equal(t, ips, west.awaitImport(cart, "Ready", "east").Spec.IPs)

	member := west.member()
	east.Edit(member, func() { member.Spec.PodCIDRs = []meshv1.CIDR{"fd00:2::/48"} })
	assert.Empty(t, west.awaitImport(cart, "IPFamilyNotSupported", "east").Spec.IPs)
	west.awaitEndpoints(cart)
}
