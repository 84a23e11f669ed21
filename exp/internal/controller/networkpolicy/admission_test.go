package networkpolicy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

func TestAdmission(t *testing.T) {
	declared := &meshv1.ClusterMeshNetworkPolicy{Spec: meshv1.ClusterMeshNetworkPolicySpec{MeshRef: meshv1.LocalReference{Name: "mesh"}, TargetNamespace: "shop"}}
	declared.Namespace, declared.Name = env.Namespace(t), "db"
	require.NoError(t, env.Client.Create(t.Context(), declared))
	peer := func(text string) string { return `policy: {ingress: [{from: [` + text + `]}]}` }
	port := func(text string) string { return `policy: {egress: [{ports: [` + text + `]}]}` }

	for change, want := range map[string]string{
		`meshRef: {name: other}`:                         "meshRef is immutable",
		`targetNamespace: other`:                         "targetNamespace is immutable",
		`targetNamespace: "*"`:                           "the name of one namespace",
		`peerClusters: [east, west.example]`:             "",
		`peerClusters: ["*", east]`:                      "either * or names",
		`peerClusters: ["east,west"]`:                    "the name of one Cluster",
		`policy: {podSelector: null}`:                    "podSelector: Required",
		`policy: {policyTypes: [ingress]}`:               `supported values: "Ingress", "Egress"`,
		`policy: {policyTypes: [Ingress], egress: []}`:   "",
		`policy: {policyTypes: [Ingress], egress: [{}]}`: "add Egress to policyTypes",
		`policy: {policyTypes: [Egress], ingress: [{}]}`: "add Ingress to policyTypes",

		peer(`{}`): "set either ipBlock",
		peer(`{podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}}`):                               "set either ipBlock",
		peer(`{ipBlock: {cidr: 10.0.0.1}}`):                                                  "no host bits",
		peer(`{ipBlock: {cidr: "::/0", except: ["fd00::/8"]}}`):                              "",
		peer(`{ipBlock: {cidr: 10.0.0.0/8, except: [10.0.0.0/8]}}`):                          "a part of cidr",
		peer(`{ipBlock: {cidr: 10.0.0.0/8, except: [11.0.0.0/16]}}`):                         "a part of cidr",
		peer(`{podSelector: {matchLabels: {app: "a b"}}}`):                                   "matchLabels.app",
		peer(`{podSelector: {matchExpressions: [{key: a, operator: In}]}}`):                  "need values",
		peer(`{podSelector: {matchExpressions: [{key: a, operator: Is}]}}`):                  "supported values",
		peer(`{podSelector: {matchExpressions: [{key: a.io/b, operator: Exists}]}}`):         "",
		peer(`{podSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}}`): "take none",

		port(`{port: 9p-2}, {port: 65535}, {port: 1, endPort: 1}`): "",
		port(`{port: "80"}`):             "without quotes",
		port(`{port: 0}`):                "from 1 to 65535",
		port(`{port: HTTP}`):             "the name of a container's port",
		port(`{port: http, endPort: 9}`): "endPort needs",
		port(`{port: 10, endPort: 9}`):   "endPort needs",
		port(`{endPort: 9}`):             "endPort needs",
		port(`{protocol: ICMP}`):         "supported values",
	} {
		patch, err := yaml.YAMLToJSON([]byte("spec: {" + change + "}"))
		require.NoError(t, err)
		err = env.Client.Patch(t.Context(), declared.DeepCopy(), client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
		if want == "" {
			assert.NoError(t, err, change)
		} else {
			assert.ErrorContains(t, err, want, change)
		}
	}
}
