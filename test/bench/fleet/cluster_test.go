//go:build bench

package fleet

import (
	"fmt"
	"maps"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/kubeconfig"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/hack/toolchain"
	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/templatetest"
)

const plainTemplate = "testdata/plain.yaml"

// cluster is one workload cluster. The scenario plays KubeadmControlPlane's manager for it, which would
// need etcd on the nodes: the control plane is up from the start, and its machines join it.
type cluster struct {
	*world
	name         string
	controlPlane *controlplanev1.KubeadmControlPlane
	// awaitSetUp is what watchSetUp returned, or nil.
	awaitSetUp func(nodes int)
}

// apply creates a cluster without machines from a template.
func (w *world) apply(template, name, project string) *cluster {
	w.t.Helper()
	return w.applyObjects(name, w.generate(template, name, project, nil))
}

func (w *world) applyObjects(name string, objects []client.Object) *cluster {
	w.t.Helper()
	w.create(objects...)
	c := &cluster{world: w, name: name, controlPlane: &controlplanev1.KubeadmControlPlane{}}
	c.initialize()
	return c
}

// generate returns a template's objects. further holds variables, and may be nil.
func (w *world) generate(template, name, project string, further map[string]string) (objects []client.Object) {
	w.t.Helper()
	variables := map[string]string{"CLUSTER_NAME": name, "HETZNER_SECRET_NAME": project, "SSH_KEY_NAME": sshKey, "KUBERNETES_VERSION": toolchain.KubernetesVersion}
	maps.Copy(variables, further)
	for _, object := range templatetest.Generate(w.t, template, variables) {
		objects = append(objects, &object)
	}
	return objects
}

func (c *cluster) initialize() {
	c.t.Helper()
	c.get(c.name+"-control-plane", c.controlPlane)
	key := client.ObjectKey{Namespace: namespace, Name: c.name}
	c.create(kubeconfig.GenerateSecretWithOwner(key, c.kubeconfig(c.name), c.owner()))
	for _, certificate := range c.certificates {
		c.create(certificate.AsSecret(key, c.owner()))
	}
	status := mergePatch(`{"status":{"initialization":{"controlPlaneInitialized":true},"version":%q}}`, c.controlPlane.Spec.Version)
	require.NoError(c.t, c.management.Client.Status().Patch(c.t.Context(), c.controlPlane, status))
}

func (c *cluster) owner() metav1.OwnerReference {
	return *metav1.NewControllerRef(c.controlPlane, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
}

// grow asks for a control plane machine and for workers.
func (c *cluster) grow(machines int) {
	c.t.Helper()
	c.addControlPlane(0)
	c.scale(machines - 1)
}

func (c *cluster) addControlPlane(number int) {
	c.t.Helper()
	name := fmt.Sprintf("%s-%d", c.controlPlane.Name, number)
	meta := c.machineMeta(name, true)
	config := &bootstrapv1.KubeadmConfig{ObjectMeta: *meta.DeepCopy(), Spec: c.controlPlane.Spec.KubeadmConfigSpec}
	config.Spec.InitConfiguration = bootstrapv1.InitConfiguration{}
	c.create(config)
	c.addMachine(meta, clusterv1.Bootstrap{
		ConfigRef: clusterv1.ContractVersionedObjectReference{APIGroup: bootstrapv1.GroupVersion.Group, Kind: "KubeadmConfig", Name: name},
	})
}

func (c *cluster) machineMeta(name string, controlPlane bool) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: c.name}}
	if controlPlane {
		meta.Labels[clusterv1.MachineControlPlaneLabel] = ""
	}
	return meta
}

// addMachine creates a Machine with a server like the control plane's.
func (c *cluster) addMachine(meta metav1.ObjectMeta, bootstrap clusterv1.Bootstrap) {
	c.t.Helper()
	var template infrav1.HCloudMachineTemplate
	c.get(c.controlPlane.Spec.MachineTemplate.Spec.InfrastructureRef.Name, &template)
	c.create(&infrav1.HCloudMachine{ObjectMeta: *meta.DeepCopy(), Spec: template.Spec.Template.Spec})
	if metav1.HasLabel(meta, clusterv1.MachineControlPlaneLabel) {
		meta.OwnerReferences = []metav1.OwnerReference{c.owner()}
	}
	c.create(&clusterv1.Machine{ObjectMeta: meta, Spec: clusterv1.MachineSpec{
		ClusterName:       c.name,
		Version:           c.controlPlane.Spec.Version,
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "HCloudMachine", Name: meta.Name},
		Bootstrap:         bootstrap,
	}})
}

func (c *cluster) scale(workers int) {
	c.t.Helper()
	deployment := &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: c.name + "-md-0"}}
	require.NoError(c.t, c.management.Client.Patch(c.t.Context(), deployment, mergePatch(`{"spec":{"replicas":%d}}`, workers)))
}

// awaitClusters returns once Cluster API has the infrastructure and the API server of that many clusters.
func (w *world) awaitClusters(want int) {
	w.t.Helper()
	w.clusters.await(w.t, "clusters ready for machines", want)
}

func takesMachines(c *clusterv1.Cluster) bool {
	return conditions.IsTrue(c, clusterv1.ClusterControlPlaneInitializedCondition) && conditions.IsTrue(c, clusterv1.ClusterRemoteConnectionProbeCondition)
}

func (w *world) create(objects ...client.Object) {
	w.t.Helper()
	for _, obj := range objects {
		obj.SetNamespace(namespace)
		require.NoError(w.t, w.management.Client.Create(w.t.Context(), obj))
	}
}

func (w *world) get(name string, obj client.Object) {
	w.t.Helper()
	require.NoError(w.t, w.management.Client.Get(w.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, obj))
}

func mergePatch[V int | string](format string, value V) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, value))
}
