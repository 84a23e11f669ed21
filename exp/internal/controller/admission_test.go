package controller_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

func TestAdmission(t *testing.T) {
	t.Parallel()
	namespace := env.Namespace(t)
	const (
		server = `url: "https://hs.invalid", server: {version: v0.29.2`
		ref    = `headscaleRef: {name: hs}, `
	)
	for _, c := range []struct{ kind, spec, change, want string }{
		{"Headscale", `url: "https://hs.invalid"`, "", "set either server"},
		{"Headscale", server + `}, external: {secretRef: {name: s}}`, "", "set either server"},
		{"Headscale", `url: "http://hs.invalid", server: {version: v0.29.2}`, "", "must start with https://"},
		{"Headscale", `url: "hs.invalid", external: {secretRef: {name: s}}`, "", "write a scheme"},
		{"Headscale", `url: "https://u:p@hs.invalid", external: {secretRef: {name: s}}`, "", "write a scheme"},
		{"Headscale", `url: "https://hs.invalid:70000", external: {secretRef: {name: s}}`, "", "write a scheme"},
		{"Headscale", `url: "https://[2001:db8::1]:8443/", server: {version: 0.29.2, imageRepository: "r.invalid:5000/hs"}`, "", ""},
		{"Headscale", `url: "https://hs.invalid", server: {version: v0.28.0}`, "", "v0.29.0 or later"},
		{"Headscale", server + `, imageRepository: "hs:latest"}`, "", "leave out the tag"},
		{"Headscale", server + `, derp: {embedded: false}}`, "", "needs a relay"},
		{"Headscale", server + `, apiKey: {expiration: 24h}}`, "", "shorter than expiration"},
		{"Headscale", server + `, storage: {claimRef: {name: c}, deletionPolicy: Delete}}`, "", "neither resized nor deleted"},
		{"Headscale", server + `}, policy: {overwrite: true}`, "", "for an external server"},
		{"Headscale", server + `}`, `server: {version: v0.30.1}`, ""},
		{"Headscale", server + `}`, `server: {version: v0.31.0}`, "cannot skip a minor version"},
		{"Headscale", server + `}`, `server: {storage: {claimRef: {name: c}}}`, "claimRef is immutable"},
		{"Headscale", server + `}`, `server: null, external: {secretRef: {name: s}}`, "cannot change between"},
		{"HeadscaleUser", ref + `username: 1st`, "", "a letter first"},
		{"HeadscaleUser", ref + `username: alice`, `email: a@b.invalid`, "cannot edit a user"},
		{"HeadscalePreAuthKey", ref + `reusable: true`, "", "needs userRef or tags"},
		{"HeadscalePreAuthKey", ref + `tags: ["tag:Router"]`, "", "lower-case"},
		{"HeadscalePreAuthKey", ref + `tags: ["tag:a"], expiration: 7d`, "", "in h, m or s"},
		{"HeadscalePreAuthKey", ref + `tags: ["tag:a"], renewBefore: 1h`, "", "shorter than expiration"},
		{"HeadscalePreAuthKey", ref + `tags: ["tag:a"]`, `secretRef: {name: s}`, "secretRef is immutable"},
		{"HeadscaleAutoApprover", ref, "", "set routes, exitNodeTags or both"},
		{"HeadscaleAutoApprover", ref + `routes: [{cidr: 10.0.0.1/8, tags: ["tag:a"]}]`, "", "no host bits"},
		{"HeadscaleAutoApprover", ref + `exitNodeTags: ["tag:werft-east"]`, "", "belong to members"},
		{"ClusterMesh", ref + `clusterSelector: {matchLabels: {a: b}}, policyLeaseDuration: 1h30m`, "", ""},
		{"ClusterMesh", ref + `clusterSelector: {matchLabels: {a: b}}, policyLeaseDuration: 30s`, "", "give 2m to"},
		{"ClusterMesh", ref + `clusterSelector: {}`, "", "would connect every Cluster"},
		{"ClusterMesh", ref + `clusterSelector: {matchLabels: {a: b}}`, `headscaleRef: {name: other}`, "immutable"},
	} {
		t.Run(c.kind+" "+c.spec+" "+c.change, func(t *testing.T) {
			obj := &unstructured.Unstructured{}
			require.NoError(t, yaml.Unmarshal([]byte("spec: {"+c.spec+"}"), &obj.Object))
			obj.SetGroupVersionKind(meshv1.GroupVersion.WithKind(c.kind))
			obj.SetNamespace(namespace)
			obj.SetGenerateName(strings.ToLower(c.kind))
			err := env.Client.Create(t.Context(), obj)
			if c.change != "" {
				require.NoError(t, err)
				patch, convertErr := yaml.YAMLToJSON([]byte("spec: {" + c.change + "}"))
				require.NoError(t, convertErr)
				err = env.Client.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, patch))
			}
			if c.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}
