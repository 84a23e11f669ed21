package templates_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	featuregatetesting "k8s.io/component-base/featuregate/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	coreadmission "sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/index"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestTheClassSetsNodesUpAsTheDefaultFlavorDoes(t *testing.T) {
	want, got := hetznerSpec(t, defaultFlavor, nil), specWithVariables(t, nil)
	assert.Equal(t, want.NodeSetup, got.NodeSetup)
	assert.Equal(t, want.ControlPlaneRegions, got.ControlPlaneRegions)
	assert.Equal(t, infrav1.NodeAgentSpec{Enabled: true, NetworkPolicy: new(true)}, got.NodeAgent)
}

func TestTheClassHasVariablesForTheNodeAgent(t *testing.T) {
	spec := specWithVariables(t, map[string]string{
		"podNetwork": `"WireGuard"`, "networkPolicy": "false",
		"nodeAgentImage": `"` + agentImage + `"`, "nodeAgentImagePullSecrets": `[{"name": "a"}, {"name": "b"}]`,
	})
	assert.Equal(t, infrav1.PodNetworkWireGuard, spec.NodeSetup.PodNetwork)
	assert.Equal(t, infrav1.NodeAgentSpec{
		Enabled: true, NetworkPolicy: new(false), Image: agentImage, ImagePullSecrets: []infrav1.PullSecretRef{{Name: "a"}, {Name: "b"}},
	}, spec.NodeAgent)
}

func TestTheClassOpensPorts(t *testing.T) {
	firewalls := specWithVariables(t, map[string]string{
		"sshAllowedCIDRs": `["192.0.2.0/24"]`,
		"firewallRules":   `[{"description": "a: #b", "protocol": "tcp", "port": "443", "sourceIPs": ["::/0"]}, {"protocol": "gre", "sourceIPs": ["192.0.2.1/32"]}]`,
	}).HCloudFirewalls
	require.Len(t, firewalls, 3)
	assert.Equal(t, []infrav1.FirewallRule{
		{Description: "a: #b", Direction: "in", Protocol: "tcp", Port: "443", SourceIPs: []infrav1.CIDR{"::/0"}},
		{Direction: "in", Protocol: "gre", SourceIPs: []infrav1.CIDR{"192.0.2.1/32"}},
	}, firewalls[2].Rules)
}

// clusterctl keeps the class that a namespace has, and Cluster API refuses a variable that the class lacks.
func TestTheTopologyFlavorFitsTheFirstClass(t *testing.T) {
	first := []string{"hetznerSecretName", "sshKeyNames", "regions", "network", "controlPlaneMachine", "workerMachine", "downloads"}
	for _, variable := range ofKind[clusterv1.Cluster](t, generate(t, topologyFlavor, nil), "Cluster")[0].Spec.Topology.Variables {
		assert.Contains(t, first, variable.Name)
	}
}

func TestTheClassLetsServersLeaveTheLoadBalancersLocation(t *testing.T) {
	variables := map[string]string{"regions": `["hel1", "nbg1"]`}
	assert.EqualValues(t, "hel1", specWithVariables(t, variables).ControlPlaneLoadBalancer.Region)

	variables["loadBalancerRegion"] = `"fsn1"`
	spec := specWithVariables(t, variables)
	assert.EqualValues(t, "fsn1", spec.ControlPlaneLoadBalancer.Region)
	assert.Equal(t, []infrav1.Region{"hel1", "nbg1"}, spec.ControlPlaneRegions)
}

func TestTheClassHasAVariableForEachSettingOfNodes(t *testing.T) {
	spec := specWithVariables(t, map[string]string{
		"downloads": `{"kubernetesURL": "https://mirror.invalid/k8s", "kubernetesSecretName": "k8s",
			"cniPluginsURL": "http://mirror.invalid:8080/cni", "cniPluginsVersion": "v1.9.0", "cniPluginsSecretName": "cni"}`,
		"registryMirrors": `[{"registry": "docker.io", "url": "https://hub.invalid", "secretName": "hub"}, {"registry": "*", "url": "https://all.invalid"}]`,
		"sandboxImage":    `"mirror.invalid/pause:3.10.2"`,
		"resolvers":       `["10.0.0.2"]`,
		"packages":        `["nfs-common"]`,
	})
	want := infrav1.NodeSetupSpec{
		Enabled: true, PodNetwork: infrav1.PodNetworkRoutes, Downloads: downloads,
		RegistryMirrors: []infrav1.RegistryMirror{{Registry: "docker.io", URL: "https://hub.invalid", SecretName: "hub"}, {Registry: "*", URL: "https://all.invalid"}},
		SandboxImage:    "mirror.invalid/pause:3.10.2", Resolvers: []string{"10.0.0.2"}, Packages: []string{"nfs-common"},
	}
	want.Downloads.Kubernetes.SecretName, want.Downloads.CNIPlugins.SecretName = "k8s", "cni"
	assert.Equal(t, want, spec.NodeSetup)
}

// A user could not apply the class over an earlier one in which such a template had the same name and another spec.
func TestTheClassRenamesAnImmutableTemplateThatChanges(t *testing.T) {
	// Never change a digest that has been released. Add a line for the new name.
	digests := map[string]string{
		"KubeadmControlPlaneTemplate/werft-control-plane":    "4e1641633c29",
		"KubeadmControlPlaneTemplate/werft-control-plane-v2": "ab8b3b6eb75d",
		"HCloudMachineTemplate/werft-control-plane":          "efdafb516872",
		"HCloudMachineTemplate/werft-worker":                 "7f7ae1b0eaf3",
		"HetznerBareMetalMachineTemplate/werft-worker":       "6b46c6be2880",
	}
	for _, object := range generate(t, classFile, nil) {
		if kind := object.GetKind(); kind == "KubeadmControlPlaneTemplate" || strings.HasSuffix(kind, "MachineTemplate") {
			spec, err := json.Marshal(object.Object["spec"])
			require.NoError(t, err)
			name := kind + "/" + object.GetName()
			assert.Equal(t, digests[name], fmt.Sprintf("%.6x", sha256.Sum256(spec)), name)
		}
	}
}

// earlierClass is the class as it was before it had variables for kubeadm, private nodes and hosts.
const earlierClass = "testdata/earlier-class.yaml"

// Cluster API replaces machines for any difference in these specs.
func TestAClusterThatSetsNoNewVariableStaysAsItIs(t *testing.T) {
	specs := func(file string, cluster *clusterv1.Cluster) map[string]any {
		state, err := desiredState(t, file, cluster)
		require.NoError(t, err)
		// These references have random names.
		unstructured.RemoveNestedField(state.ControlPlane.Object.Object, "spec", "machineTemplate", "spec", "infrastructureRef", "name")
		all := map[string]any{
			"cluster":               state.InfrastructureCluster.Object["spec"],
			"control plane":         state.ControlPlane.Object.Object["spec"],
			"control plane machine": state.ControlPlane.InfrastructureMachineTemplate.Object["spec"],
		}
		for name, pool := range state.MachineDeployments {
			pool.Object.Spec.Template.Spec.Bootstrap.ConfigRef.Name, pool.Object.Spec.Template.Spec.InfrastructureRef.Name = "", ""
			all["pool "+name] = []any{pool.Object.Spec, pool.BootstrapTemplate.Object["spec"], pool.InfrastructureMachineTemplate.Object["spec"]}
		}
		return all
	}
	for _, variables := range []string{
		"",
		"{nodeAgentEnabled: false, networkPolicy: false}",
		`{hetznerSecretName: token, regions: [hel1, fsn1], loadBalancerRegion: fsn1, network: {cidrBlock: 10.0.0.0/8}, podNetwork: WireGuard,
		  sshAllowedCIDRs: [192.0.2.0/24], firewallRules: [{protocol: tcp, port: "443", sourceIPs: ["::/0"]}], hcloudLabels: {team: a},
		  nodeAgentImage: mirror.invalid/node, nodeAgentImagePullSecrets: [{name: login}], serviceLoadBalancers: {maxCount: 1},
		  volumes: {maxGigabytes: 10}, metricsServer: {enabled: false}, controlPlaneMachine: {type: ccx13, fallbackTypes: [ccx23]},
		  downloads: {kubernetesSecretName: a, cniPluginsSecretName: b}, registryMirrors: [{registry: "*", url: "https://mirror.invalid"}],
		  sandboxImage: mirror.invalid/pause, resolvers: [10.0.0.2], packages: [nfs-common]}`,
	} {
		cluster := classCluster(t, variables)
		addPool(t, cluster, "default-worker", "arm", "workerMachine: {type: cax21, fallbackTypes: [cax31]}")
		cluster.Spec.Topology.Workers.MachineDeployments[0].Metadata.Labels = map[string]string{"team": "a"}
		assert.Equal(t, specs(earlierClass, cluster), specs(classFile, cluster), variables)
	}
}

func TestTheClassCanBeAppliedOverTheEarlierOne(t *testing.T) {
	featuregatetesting.SetFeatureGateDuringTest(t, feature.Gates, feature.ClusterTopology, true)
	before, after := reconciledClass(t, generate(t, earlierClass, nil)), reconciledClass(t, generate(t, classFile, nil))
	stored := classCluster(t, "")
	require.NoError(t, admitVariables(t, before, stored, nil))
	assert.NoError(t, admitVariables(t, after, stored.DeepCopy(), stored))

	clusters := fake.NewClientBuilder().WithScheme(env.Scheme).WithObjects(stored).
		WithIndex(stored, index.ClusterClassRefPath, index.ClusterByClusterClassRef).Build()
	_, err := (&coreadmission.ClusterClass{Client: clusters}).ValidateUpdate(t.Context(), before, after)
	assert.NoError(t, err)
}

func TestTheClassGivesWhatEachFlavorHas(t *testing.T) {
	const spareRoutes = `controllerManager: {extraArgs: {allocate-node-cidrs: "false"}}`
	for file, variables := range map[string]string{
		defaultFlavor:                       spareRoutes,
		privateFlavor:                       "{network: {privateNodes: true}, " + spareRoutes + "}",
		hybridFlavor:                        "{network: {enabled: false}, bareMetalSSHSecretName: robot-ssh}",
		"cluster-template-own-cni.yaml":     "{podNetwork: None, nodeAgentEnabled: false}",
		"cluster-template-own-cni-ccm.yaml": "{podNetwork: None, nodeAgentEnabled: false, hetznerCloudControllerManager: true}",
		largeFlavor:                         "{network: {enabled: false}, loadBalancerType: lb21, controlPlaneMachine: {type: ccx33}, workerMachine: {spread: false}}",
		meshFlavor:                          "{network: {cidrBlock: 10.0.0.0/8}, coreDNSImageTag: v1.14.6, " + spareRoutes + "}",
	} {
		objects := generate(t, file, nil)
		for i := range objects {
			objects[i].SetNamespace(metav1.NamespaceDefault)
			require.NoError(t, env.Client.Create(t.Context(), &objects[i], client.DryRunAll))
		}
		want, got := ofKind[infrav1.HetznerCluster](t, objects, "HetznerCluster")[0].Spec, fromClass(t, classCluster(t, variables))
		if want.AgentRunsPodNetwork() {
			want.NodeAgent.NetworkPolicy = new(true)
		}
		switch file {
		case privateFlavor, meshFlavor: // The class always has its firewall, and firewallRules for the mesh's port.
			want.HCloudFirewalls = got.hetzner.HCloudFirewalls
			want.NodeSetup.Resolvers = nil
		case largeFlavor: // The group stays for other pools.
			want.HCloudPlacementGroups = got.hetzner.HCloudPlacementGroups
		}
		assert.Equal(t, want, got.hetzner, file)

		machines := ofKind[infrav1.HCloudMachineTemplate](t, objects, "HCloudMachineTemplate")
		assert.Equal(t, machines[0].Spec.Template.Spec, got.controlPlaneMachine, file)
		assert.Equal(t, machines[1].Spec.Template.Spec, got.pools["md-0"].cloud, file)
		assert.Equal(t, kubeadmSpecs(t, objects)[0].ClusterConfiguration, got.controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration, file)
	}
}

func TestTheClassOrdersAGatewayUnlessTheUserHasOne(t *testing.T) {
	for network, want := range map[string]infrav1.NATGatewaySpec{
		"{name: backbone}":                                     {},
		"{privateNodes: true, name: backbone}":                 {},
		"{privateNodes: true, name: backbone, natGateway: {}}": {Enabled: true},
		`{privateNodes: true, natGateway: {type: cax11, region: hel1, imageName: "1e3", primaryIPName: "a: #b"}}`: {
			Enabled: true, Type: "cax11", Region: "hel1", ImageName: "1e3", PrimaryIPName: "a: #b",
		},
	} {
		assert.Equal(t, want, specWithVariables(t, map[string]string{"network": network}).NATGateway, network)
	}
	spec := specWithVariables(t, map[string]string{"network": "{name: backbone, privateLoadBalancer: true}"})
	assert.Equal(t, "backbone", spec.HCloudNetwork.Name)
	assert.True(t, spec.ControlPlaneLoadBalancer.PrivateOnly)
}

func TestTheClassOpensPortsOnNodesThatCloseTheirOwn(t *testing.T) {
	const ports = `sshAllowedCIDRs: [192.0.2.0/24], firewallRules: [{protocol: tcp, port: "443", sourceIPs: ["::/0"]}]`
	for variables, firewalls := range map[string]int{
		"network: {enabled: false}": 0, "network: {enabled: false}, podNetwork: None": 0, "bareMetalSSHSecretName: ssh": 3,
	} {
		spec := fromClass(t, classCluster(t, "{"+variables+", "+ports+"}")).hetzner
		assert.Len(t, spec.HCloudFirewalls, firewalls, variables)
		assert.Equal(t, []infrav1.NodeFirewallRule{
			{Description: "SSH", Role: infrav1.RoleAll, Protocol: "tcp", Port: "22", SourceIPs: []infrav1.CIDR{"192.0.2.0/24"}},
			{Role: infrav1.RoleAll, Protocol: "tcp", Port: "443", SourceIPs: []infrav1.CIDR{"::/0"}},
		}, spec.NodeAgent.Firewall.Rules, variables)
	}
}

func TestTheClassHasPoolsOfHosts(t *testing.T) {
	const kind = "HetznerBareMetalMachineTemplate"
	cluster := classCluster(t, "bareMetalSSHSecretName: robot-ssh")
	addPool(t, cluster, "bare-metal-worker", "metal", "")
	addPool(t, cluster, "bare-metal-worker", "raid", `bareMetalMachine: {hostPool: "2026", imagePath: /images/a.tar.gz, swraid: 1}`)
	pools := fromClass(t, cluster).pools
	for name, variables := range map[string]map[string]string{
		"metal": nil,
		"raid":  {"BAREMETAL_HOST_POOL": "2026", "BAREMETAL_IMAGE_PATH": "/images/a.tar.gz", "BAREMETAL_SWRAID": "1"},
	} {
		want := ofKind[unstructured.Unstructured](t, generate(t, hybridFlavor, variables), kind)[0]
		want.SetNamespace(metav1.NamespaceDefault)
		require.NoError(t, env.Client.Create(t.Context(), want, client.DryRunAll))
		assert.Equal(t, want.Object["spec"], pools[name].InfrastructureMachineTemplate.Object["spec"], name)
		assert.Equal(t, new(intstr.FromInt(0)), pools[name].Object.Spec.Rollout.Strategy.RollingUpdate.MaxSurge)
		assert.Equal(t, "HetznerBareMetalRemediationTemplate", pools[name].MachineHealthCheck.Spec.Remediation.TemplateRef.Kind)
	}
}

// A rule for admission sees only one variable, or one item of a list, so these show in the Cluster's condition TopologyReconciled.
func TestTheClassCreatesNothingForValuesThatContradictEachOther(t *testing.T) {
	for variables, fix := range map[string]string{
		"": "set the Cluster's variable bareMetalSSHSecretName",
		"{bareMetalSSHSecretName: ssh, nodeAgentEnabled: false}":                 "dedicated server's ports: set the variable nodeAgentEnabled to true",
		"{network: {enabled: false}, podNetwork: None, nodeAgentEnabled: false}": "nodes' ports: set the variable nodeAgentEnabled to true",

		"{bareMetalSSHSecretName: ssh, nodeTaints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}]}": "a:NoSchedule twice: remove one",
	} {
		cluster := classCluster(t, variables)
		addPool(t, cluster, "bare-metal-worker", "metal", "")
		_, err := desiredState(t, classFile, cluster)
		assert.ErrorContains(t, err, "error calling fail: ", variables)
		assert.ErrorContains(t, err, fix, variables)
	}
}

// The example fleet has the file as it is.
func TestClusterctlLeavesTheClassAsItIs(t *testing.T) {
	written, err := utilyaml.ToUnstructured(readFile(t, classFile))
	require.NoError(t, err)
	assert.Equal(t, written, generate(t, classFile, nil))
}

func TestTheManualHasEachVariableOfTheClassAndItsExamplesWork(t *testing.T) {
	page := string(readFile(t, "../docs/clusterclass.md"))
	for _, variable := range reconciledClass(t, generate(t, classFile, nil)).Spec.Variables {
		assert.Regexp(t, "(?m)^\\| [^|]*`"+variable.Name+"[`.]", page)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		var given clusterv1.Topology
		require.NoError(t, yaml.UnmarshalStrict([]byte(example[1]), &given))
		cluster := classCluster(t, "")
		topology := &cluster.Spec.Topology
		topology.Variables = slices.Concat(topology.Variables, given.Variables)
		topology.Workers.MachineDeployments = slices.Concat(topology.Workers.MachineDeployments, given.Workers.MachineDeployments)
		fromClass(t, cluster)
	}
}
