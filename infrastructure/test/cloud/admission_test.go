package cloud_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// verdict is a change, as a merge patch in YAML, and the words of its refusal. Without words it is accepted.
type verdict struct {
	patch string
	words []string
}

func refused(patch string, words ...string) verdict { return verdict{patch, words} }
func accepted(patch string) verdict                 { return verdict{patch: patch} }

func judge(t *testing.T, obj client.Object, verdicts ...verdict) {
	t.Helper()
	for _, v := range verdicts {
		patch, err := yaml.YAMLToJSON([]byte(v.patch))
		require.NoError(t, err, v.patch)
		err = env.Client.Patch(t.Context(), reconcile.Copy(obj), client.RawPatch(types.MergePatchType, patch), client.DryRunAll, client.FieldValidation("Strict"))
		if len(v.words) == 0 {
			assert.NoError(t, err, v.patch)
		}
		for _, word := range v.words {
			assert.ErrorContains(t, err, word, v.patch)
		}
	}
}

func TestHetznerClusterAdmission(t *testing.T) {
	t.Parallel()
	cluster := &infrav1.HetznerCluster{ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace(t), Name: "demo"}, Spec: hetznerClusterSpec()}
	require.NoError(t, env.Client.Create(t.Context(), cluster))
	rule := func(rule string) string { return `spec: {hcloudFirewalls: [{name: a, rules: [` + rule + `]}]}` }
	judge(t, cluster,
		refused(`spec: {hcloudNetwork: {enabled: false}}`, "spec.hcloudNetwork.enabled", "create a new cluster"),
		refused(`spec: {hcloudNetwork: {cidrBlock: 10.0.0.0/8}}`, "cidrBlock", "immutable"),
		refused(`spec: {hcloudNetwork: {cidrBlock: 8.8.0.0/16}}`, "spec.hcloudNetwork.cidrBlock", "inside 10.0.0.0/8"),
		refused(`spec: {hcloudNetwork: {subnetCidrBlock: 10.1.0.0/24}}`, "spec.hcloudNetwork.subnetCidrBlock", "inside cidrBlock"),
		refused(`spec: {hcloudNetwork: {subnetCidrBlock: 10.0.0.1}}`, "spec.hcloudNetwork.subnetCidrBlock", "must be an address range"),
		refused(`spec: {hcloudNetwork: {enabled: false, podRoutes: true}}`, "podRoutes need a network"),
		refused(`spec: {hcloudNetwork: {routes: [{destination: 8.8.8.0/24, gateway: 10.0.0.2}]}}`, "routes[0].destination", "0.0.0.0/0"),
		refused(`spec: {hcloudNetwork: {routes: [{destination: 0.0.0.0/0, gateway: nat}]}}`, "routes[0].gateway", "IPv4 address"),
		refused(`spec: {controlPlaneRegions: [fsn1, ash]}`, "spec.controlPlaneRegions", "networkZone"),
		refused(`spec: {controlPlaneRegions: []}`, "spec.controlPlaneRegions", "at least one"),
		refused(`spec: {controlPlaneLoadBalancer: {enabled: false}}`, "spec.controlPlaneLoadBalancer.enabled", "immutable"),
		accepted(`spec: {controlPlaneLoadBalancer: {region: hel1}}`),
		refused(`spec: {controlPlaneLoadBalancer: {region: null}}`, "spec.controlPlaneLoadBalancer.region", "is required"),
		refused(`spec: {controlPlaneLoadBalancer: {port: 8443}}`, "port", "immutable"),
		refused(`spec: {hcloudNetwork: null, controlPlaneLoadBalancer: {privateOnly: true}}`, "privateOnly", "hcloudNetwork.enabled"),
		refused(`spec: {controlPlaneLoadBalancer: {healthCheck: {path: /readyz}}}`, "healthCheck", "set protocol"),
		refused(`spec: {controlPlaneLoadBalancer: {extraServices: [{listenPort: 443}]}}`, "extraServices", "another listenPort"),
		refused(`spec: {controlPlaneLoadBalancer: {extraServices: [{listenPort: 1}, {listenPort: 1}]}}`, "same listenPort"),
		refused(`spec: {controlPlaneLoadBalancer: {extraServices: [{destinationPort: 1}]}}`, "extraServices[0].listenPort", "required"),
		refused(`spec: {hcloudLabels: {team: "a b"}}`, "spec.hcloudLabels[team]", "letters, digits"),
		refused(`spec: {hcloudLabels: {caph-cluster-other: owned}}`, "choose another"),
		refused(`spec: {hcloudPlacementGroups: [{name: a}, {name: a}]}`, "hcloudPlacementGroups[1].name", "twice"),
		refused(`spec: {hcloudFirewalls: [{name: a}, {name: b}, {name: c}, {name: d}, {name: e}, {name: f}]}`, "five firewalls"),
		refused(`spec: {hcloudFirewalls: [{name: a, existing: true, rules: [{protocol: icmp, sourceIPs: ["::/0"]}]}]}`, "keeps its own rules"),
		refused(rule(`{protocol: tcp, sourceIPs: ["::/0"]}`), "rules[0].port", "required for tcp"),
		refused(rule(`{protocol: tcp, port: "9-1", sourceIPs: ["::/0"]}`), "rules[0].port", "rising range"),
		refused(rule(`{protocol: tcp, port: "22", sourceIPs: [192.0.2.1]}`), "sourceIPs[0]", "/32"),
		refused(rule(`{protocol: icmp, direction: out, sourceIPs: ["::/0"]}`), "destinationIPs"),
		refused(`metadata: {annotations: {werft-capi.github.io/owner-id: "a,b!=c"}}`, "owner-id", "letters and digits"),
		refused(`metadata: {annotations: {capi.syself.com/allow-empty-control-plane-address: "sure"}}`, "allow-empty-control-plane-address", `"true" or "false"`),
		accepted(rule(`{protocol: udp, port: "30000-32767", sourceIPs: ["2001:db8::/32", 192.0.2.1/32]}`)),
		accepted(`spec: {hcloudNetwork: {name: corrected}, controlPlaneLoadBalancer: {name: corrected}, controlPlaneEndpoint: {port: 6443}}`),
		accepted(`{metadata: {annotations: {capi.syself.com/allow-empty-control-plane-address: "True"}}, spec: {controlPlaneRegions: []}}`),
	)

	cluster.Spec.ControlPlaneEndpoint.Host, cluster.Spec.ControlPlaneLoadBalancer.EnableProxyProtocol = "192.0.2.1", true
	require.NoError(t, env.Client.Update(t.Context(), cluster))
	cluster.Status = infrav1.HetznerClusterStatus{
		Initialization: infrav1.InitializationStatus{Provisioned: new(true)}, Network: infrav1.NetworkStatus{ID: 1},
		ControlPlaneLoadBalancer: &infrav1.LoadBalancerStatus{ID: 2, Targets: []infrav1.TargetStatus{{Type: "server", ServerID: 3}}},
		Record:                   infrav1.Record{OwnerID: "original", TokenDigest: "digest"},
	}
	require.NoError(t, env.Client.Status().Update(t.Context(), cluster))
	judge(t, cluster,
		refused(`spec: {hcloudNetwork: {name: other}}`, "spec.hcloudNetwork.name", "in use"),
		refused(`spec: {controlPlaneLoadBalancer: {name: other}}`, "spec.controlPlaneLoadBalancer.name", "in use"),
		refused(`spec: {controlPlaneLoadBalancer: {region: hel1}}`, "spec.controlPlaneLoadBalancer.region", `keep "fsn1"`),
		refused(`spec: {hcloudNetwork: {networkZone: us-east}}`, "spec.hcloudNetwork.networkZone", "immutable"),
		refused(`spec: {controlPlaneEndpoint: {port: 6443}}`, "spec.controlPlaneEndpoint.port", "in use"),
		refused(`spec: {controlPlaneLoadBalancer: {enableProxyProtocol: false}}`, "enableProxyProtocol", "leave it true"),
		refused(`metadata: {annotations: {werft-capi.github.io/owner-id: different}}`, "owner-id", "original"),
		accepted(`spec: {controlPlaneEndpoint: {host: ""}}`),
	)

	endless := &infrav1.HetznerCluster{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: "endless"}, Spec: hetznerClusterSpec()}
	endless.Spec.ControlPlaneLoadBalancer = infrav1.LoadBalancerSpec{}
	assert.ErrorContains(t, env.Client.Create(t.Context(), endless), "spec.controlPlaneEndpoint: Required value: set host and port")
}

func TestHCloudMachineAdmission(t *testing.T) {
	t.Parallel()
	meta := metav1.ObjectMeta{Namespace: env.Namespace(t), Name: "worker"}
	spec := infrav1.HCloudMachineSpec{Type: "cpx22", ImageName: "ubuntu-24.04"}
	machine := &infrav1.HCloudMachine{ObjectMeta: meta, Spec: spec}
	require.NoError(t, env.Client.Create(t.Context(), machine))
	judge(t, machine,
		refused(`spec: {imageName: null}`, "exactly one of imageName and imageURL"),
		refused(`spec: {imageName: null, imageURL: "https://example.com/os"}`, "spec.imageURLCommand", "set both"),
		accepted(`spec: {type: cpx32, imageName: debian-13}`),
	)
	machine.Spec.ProviderID = "hcloud://1"
	require.NoError(t, env.Client.Update(t.Context(), machine))
	judge(t, machine,
		refused(`spec: {providerID: "hcloud://2"}`, "spec.providerID", "immutable"),
		refused(`spec: {type: cpx32}`, "spec.type", "new HCloudMachineTemplate"),
		refused(`spec: {imageName: debian-13}`, "imageName", "immutable"),
		refused(`spec: {sshKeys: [{name: a}]}`, "spec.sshKeys", "immutable"),
		refused(`spec: {placementGroupName: a}`, "spec.placementGroupName", "immutable"),
		refused(`spec: {publicNetwork: {enableIPv4: false}}`, "spec.publicNetwork", "immutable"),
		accepted(`spec: {providerID: null, publicNetwork: {}, sshKeys: []}`),
	)

	template := &infrav1.HCloudMachineTemplate{ObjectMeta: meta}
	template.Spec.Template.Spec = spec
	require.NoError(t, env.Client.Create(t.Context(), template))
	judge(t, template,
		refused(`spec: {template: {spec: {type: cpx32}}}`, "spec.template.spec", "a new name"),
		refused(`spec: {template: {metadata: {annotations: {werft-capi.github.io/hcloud-labels: "a=b c"}}}}`, "hcloud-labels", "not valid"),
		accepted(`{metadata: {annotations: {`+clusterv1.TopologyDryRunAnnotation+`: ""}}, spec: {template: {spec: {type: cpx32}}}}`),
	)
}
