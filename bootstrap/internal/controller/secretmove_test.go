package controller

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/test/movetest"
	"github.com/werft-capi/werft/test/testenv"
)

func specWithFileFrom(secret string) bootstrapv1.KubeadmConfigSpec {
	var config bootstrapv1.KubeadmConfig
	withFileFrom(secret, "key")(&config)
	return config.Spec
}

func (f *fixture) addTemplate(name string, spec bootstrapv1.KubeadmConfigSpec) {
	f.create(&bootstrapv1.KubeadmConfigTemplate{ObjectMeta: f.meta(name), Spec: bootstrapv1.KubeadmConfigTemplateSpec{
		Template: bootstrapv1.KubeadmConfigTemplateResource{Spec: spec},
	}})
}

func (f *fixture) addKubeadmControlPlane(secret string) {
	controlPlane := &controlplanev1.KubeadmControlPlane{ObjectMeta: f.meta(clusterName)}
	controlPlane.Spec.Version, controlPlane.Spec.KubeadmConfigSpec = "v1.34.3", specWithFileFrom(secret)
	controlPlane.Spec.MachineTemplate.Spec.InfrastructureRef = machineSpec("any").InfrastructureRef
	f.create(controlPlane)
}

// addOwnedSecret creates a Secret whose key holds its name.
func (f *fixture) addOwnedSecret(name string, owners ...metav1.OwnerReference) {
	secret := &corev1.Secret{ObjectMeta: f.meta(name), Data: map[string][]byte{"key": []byte(name)}}
	secret.OwnerReferences = owners
	f.create(secret)
}

// awaitMovable waits until each Secret has the label or a whole copy.
func (f *fixture) awaitMovable(names ...string) {
	f.Helper()
	for _, name := range names {
		f.await(name+" to be movable", func() bool {
			if copied := name + "." + ProviderName; exists[corev1.Secret](f, copied) {
				return metav1.HasAnnotation(get[corev1.Secret](f, copied).ObjectMeta, move.CopyAnnotation)
			}
			return metav1.HasLabel(get[corev1.Secret](f, name).ObjectMeta, clusterctlv1.ClusterctlMoveLabel)
		})
	}
}

// newManagementCluster starts another API server, and returns the namespace in it.
func newManagementCluster(t *testing.T, namespace string) (*fixture, *testenv.Env) {
	other := testenv.New(t, testenv.Options{Scheme: NewScheme(), CRDPaths: []string{"bootstrap/config/crd/bases"}})
	f := &fixture{T: t, api: other.Client, namespace: namespace}
	f.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	return f, other
}

func (f *fixture) runAsManagerOf(other *testenv.Env) {
	config, err := other.AsManager(f.Context(), "bootstrap")
	require.NoError(f, err)
	f.runWith(config, "", withoutMigration())
}

func TestSecretsThatAClusterNeedsArriveWithAMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	resourceSet := metav1.OwnerReference{APIVersion: "addons.cluster.x-k8s.io/v1beta2", Kind: "ClusterResourceSet", Name: "set", UID: "set"}
	needed := map[string][]metav1.OwnerReference{
		"of-config": nil, "of-template": nil, "password": nil, "of-class": nil, "of-patch": nil, "of-patch-template": nil,
		"encryption-key": {movetest.SealedSecret}, "external": {movetest.ExternalSecret},
		"demo-apiserver-etcd-client": {movetest.ExternalSecret}, "add-on": {movetest.SealedSecret, resourceSet},
	}
	for name, owners := range needed {
		f.addOwnedSecret(name, owners...)
	}
	f.addOwnedSecret("unrelated")
	f.addOwnedSecret("other-ca", movetest.SealedSecret)
	edit(f, "demo-ca", func(s *corev1.Secret) { s.OwnerReferences = []metav1.OwnerReference{movetest.SealedSecret} })
	authority := get[corev1.Secret](f, "demo-ca")

	f.addWorker("worker", withFileFrom("of-config", "key"), withFileFrom("external", "key"))
	f.addKubeadmControlPlane("encryption-key")
	spec := specWithFileFrom("of-template")
	spec.Users = []bootstrapv1.User{{Name: "admin", PasswdFrom: bootstrapv1.PasswdSource{Secret: bootstrapv1.SecretPasswdSource{Name: "password", Key: "key"}}}}
	f.addTemplate("no-machine-yet", spec)
	template := &controlplanev1.KubeadmControlPlaneTemplate{ObjectMeta: f.meta("class")}
	template.Spec.Template.Spec.KubeadmConfigSpec = specWithFileFrom("of-class")
	f.create(template)
	ref := clusterv1.ClusterClassTemplateReference{APIVersion: controlplanev1.GroupVersion.String(), Kind: "KubeadmControlPlaneTemplate", Name: "class"}
	const files = "/spec/template/spec/kubeadmConfigSpec/files/-"
	f.create(&clusterv1.ClusterClass{ObjectMeta: f.meta("class"), Spec: clusterv1.ClusterClassSpec{
		Infrastructure: clusterv1.InfrastructureClass{TemplateRef: ref}, ControlPlane: clusterv1.ControlPlaneClass{TemplateRef: ref},
		Patches: []clusterv1.ClusterClassPatch{{Name: "files", Definitions: []clusterv1.PatchDefinition{{
			Selector: clusterv1.PatchSelector{APIVersion: ref.APIVersion, Kind: ref.Kind, MatchResources: clusterv1.PatchSelectorMatch{ControlPlane: new(true)}},
			JSONPatches: []clusterv1.JSONPatch{
				{Op: "add", Path: files, Value: &apiextensionsv1.JSON{Raw: []byte(`{"path": "/a", "contentFrom": {"secret": {"name": "of-patch", "key": "key"}}}`)}},
				{Op: "add", Path: files, ValueFrom: &clusterv1.JSONPatchValue{Template: "path: /etc/{{ .name }}\ncontentFrom:\n  secret: {name: of-patch-template, key: key}"}},
			},
		}}}},
	}})

	f.run("", withoutMigration())
	f.awaitMovable("demo-ca")
	for name := range needed {
		f.awaitMovable(name)
	}
	source := movetest.New(t, env, f.namespace)
	backup := source.BackUp()
	target, targetEnv := newManagementCluster(t, f.namespace)
	target.runAsManagerOf(targetEnv)
	clusterctl := movetest.New(t, targetEnv, f.namespace)
	assertArrived := func() {
		for name := range needed {
			target.await(name+" to arrive", func() bool { return exists[corev1.Secret](target, name) })
			assert.Equal(t, name, string(get[corev1.Secret](target, name).Data["key"]))
		}
		target.await("the CA to arrive", func() bool { return exists[corev1.Secret](target, "demo-ca") })
		arrived := get[corev1.Secret](target, "demo-ca")
		assert.Equal(t, authority.Data, arrived.Data)
		assert.Equal(t, clusterName, arrived.Labels[clusterv1.ClusterNameLabel], "Cluster API caches only Secrets with this label")
		assert.True(t, exists[corev1.Secret](target, "demo-sa"))
		assert.False(t, exists[corev1.Secret](target, "unrelated"))
		assert.False(t, exists[corev1.Secret](target, "other-ca"))
	}

	require.NoError(t, source.MoveTo(clusterctl))
	assertArrived()
	assert.Equal(t, authority, get[corev1.Secret](f, "demo-ca"), "what another controller owns is neither changed nor deleted")

	t.Log("the backup holds the same")
	for _, selector := range []client.HasLabels{{move.CopyLabel}, {}} {
		require.NoError(t, target.api.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(f.namespace), selector))
	}
	clusterctl.Restore(backup)
	assertArrived()
	_, err := os.Stat(filepath.Join(backup, "Secret_"+f.namespace+"_unrelated.yaml"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

// clusterctl installs the control plane provider after the bootstrap provider, and a ClusterClass may be in
// another namespace than its Clusters.
func TestSecretsOfALateControlPlaneProviderAndOfASharedClassAreMovable(t *testing.T) {
	t.Parallel()
	f, other := newManagementCluster(t, "team")
	late := slices.DeleteFunc(slices.Clone(other.CRDs), func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return crd.Spec.Group != controlplanev1.GroupVersion.Group
	})
	require.NotEmpty(t, late)
	for _, crd := range late {
		other.User(t).Delete(crd.DeepCopy())
		other.User(t).AwaitGone(crd.DeepCopy())
		crd.ResourceVersion = ""
	}
	config, err := other.AsManager(t.Context(), "bootstrap")
	require.NoError(t, err)
	(&fixture{T: t, api: f.api, namespace: metav1.NamespaceAll}).runWith(config, "", withoutMigration())

	classes := &fixture{T: t, api: f.api, namespace: other.Namespace(t)}
	classes.addOwnedSecret("of-class")
	classes.addTemplate("worker", specWithFileFrom("of-class"))
	f.addOwnedSecret("of-class", movetest.SealedSecret)
	classes.awaitMovable("of-class")
	cluster := &clusterv1.Cluster{ObjectMeta: f.meta(clusterName), Spec: clusterv1.ClusterSpec{
		Topology: clusterv1.Topology{ClassRef: clusterv1.ClusterClassRef{Namespace: classes.namespace, Name: "class"}, Version: "v1.34.3"},
	}}
	f.create(cluster)
	f.awaitMovable("of-class")
	f.delete(cluster)
	f.await("the copy to go with its last user", func() bool { return !exists[corev1.Secret](f, "of-class."+ProviderName) })

	_, err = envtest.InstallCRDs(other.Config, envtest.CRDInstallOptions{CRDs: late, MaxTime: timeout})
	require.NoError(t, err)
	f.addOwnedSecret("encryption-key")
	f.addKubeadmControlPlane("encryption-key")
	f.awaitMovable("encryption-key")
}
