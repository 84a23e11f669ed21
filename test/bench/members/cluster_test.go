//go:build bench

package members

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/templatetest"
)

const (
	clusterName   = "demo"
	keyAnnotation = infrav1.Prefix + "wireguard-public-key"
)

// cluster is one of the flavor large. The scenario plays Cluster API, the kubelets and the agents.
type cluster struct {
	t                    *testing.T
	sim                  *hetznersim.Simulator
	management, workload *frame.APIServer
	manager              *frame.Manager
	agent                *agent
	worker               infrav1.HCloudMachineSpec
	size                 int
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	_, err = sim.AddSSHKey(hetznersim.DefaultProject, clusterName, "")
	require.NoError(t, err)
	c := &cluster{t: t, sim: sim, management: frame.StartAPIServer(t, "management", frame.ClusterAPI, frame.Hetzner), workload: frame.StartAPIServer(t, "workload")}
	require.NoError(t, infrav1.AddToScheme(c.management.Scheme))
	c.manager = c.management.StartManager(t, frame.Hetzner, frame.Launch{
		// The client's rate only shortens the set-up.
		Args: []string{"--node-agent-image=werft.invalid/werft-node:bench", "--clustercache-client-qps=200"},
		Env:  []string{"HCLOUD_ENDPOINT=" + sim.CloudEndpoint()},
	})
	c.agent = watchAsAgent(t, c.workload)

	user := c.management.User(t)
	user.Create(
		&corev1.Secret{ObjectMeta: metaOf("hcloud"), StringData: map[string]string{"hcloud": hetznersim.DefaultToken}},
		&corev1.Secret{ObjectMeta: metaOf("bootstrap"), StringData: map[string]string{"value": "#cloud-config\nruncmd: [kubeadm]\n"}})
	for _, object := range templatetest.Generate(t, frame.LargeTemplate, map[string]string{"CLUSTER_NAME": clusterName, "SSH_KEY_NAME": clusterName, "HETZNER_SECRET_NAME": "hcloud"}) {
		if slices.Contains([]string{"Cluster", "HetznerCluster", "HCloudMachineTemplate"}, object.GetKind()) {
			object.SetNamespace(metav1.NamespaceDefault)
			object.SetLabels(metaOf(clusterName).Labels)
			unstructured.RemoveNestedField(object.Object, "spec", "controlPlaneRef")
			user.Create(&object)
		}
	}
	owner, workers := &clusterv1.Cluster{ObjectMeta: metaOf(clusterName)}, &infrav1.HCloudMachineTemplate{ObjectMeta: metaOf(clusterName + "-md-0")}
	require.NoError(t, errors.Join(user.Reread(owner), user.Reread(workers)))
	c.worker = workers.Spec.Template.Spec
	c.management.WriteKubeconfig(t, owner, c.workload.Env)
	provisioned := client.RawPatch(types.MergePatchType, []byte(`{"status":{"initialization":{"infrastructureProvisioned":true,"controlPlaneInitialized":true}}}`))
	require.NoError(t, c.management.Client.Status().Patch(t.Context(), owner, provisioned))
	return c
}

func metaOf(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: clusterName}}
}

func nameOf(n int) string { return fmt.Sprintf("worker-%04d", n) }

func keyOf(n int) string {
	key := sha256.Sum256([]byte(nameOf(n)))
	return base64.StdEncoding.EncodeToString(key[:])
}

func newNode(n int) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nameOf(n)}, Spec: corev1.NodeSpec{
		PodCIDR: fmt.Sprintf("10.%d.%d.0/24", 128+n/256, n%256),
		Taints:  []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: corev1.TaintEffectNoSchedule}},
	}}
}

// addMachine leaves out the node set-up, which needs kubeadm's bootstrap data.
func (c *cluster) addMachine(n int) error {
	machine := &clusterv1.Machine{ObjectMeta: metaOf(nameOf(n)), Spec: clusterv1.MachineSpec{
		ClusterName:       clusterName,
		Bootstrap:         clusterv1.Bootstrap{DataSecretName: new("bootstrap")},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "HCloudMachine", Name: nameOf(n)},
	}}
	if err := c.management.Client.Create(c.t.Context(), machine); err != nil {
		return err
	}
	server := &infrav1.HCloudMachine{ObjectMeta: metaOf(nameOf(n)), Spec: *c.worker.DeepCopy()}
	server.Annotations = map[string]string{infrav1.SkipNodeSetupAnnotation: "true"}
	server.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(machine, clusterv1.GroupVersion.WithKind("Machine"))}
	return c.management.Client.Create(c.t.Context(), server)
}

// addStanding adds a node whose join is not measured, in as few steps as can be.
func (c *cluster) addStanding(n int) error {
	node := newNode(n)
	node.Annotations, node.Spec.Taints = map[string]string{keyAnnotation: keyOf(n)}, nil
	if err := c.workload.Client.Create(c.t.Context(), node); err != nil {
		return err
	}
	return c.addMachine(n)
}

func (c *cluster) publishKey(n int) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, keyAnnotation, keyOf(n))
	return c.workload.Client.Patch(c.t.Context(), newNode(n), client.RawPatch(types.MergePatchType, patch))
}
