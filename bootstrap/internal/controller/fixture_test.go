package controller

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/token"
	"github.com/werft-capi/werft/internal/reconcile"
)

const clusterName = "demo"

// fixture is one cluster in a namespace of its own. Its methods play the parts
// of the user and of Cluster API.
type fixture struct {
	*testing.T
	api       client.WithWatch
	namespace string
}

// newFixture returns a provisioned cluster whose control plane provider has made the certificates.
func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, api: env.Client, namespace: env.Namespace(t)}
	f.addCluster()
	f.addCertificates()
	return f
}

func (f *fixture) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: f.namespace, Name: name}
}

func (f *fixture) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: f.namespace, Name: name}
}

func (f *fixture) create(object client.Object) {
	f.Helper()
	require.NoError(f, f.api.Create(f.Context(), object))
}

func (f *fixture) delete(object client.Object) {
	f.Helper()
	require.NoError(f, f.api.Delete(f.Context(), object))
}

type pointer[T any] interface {
	*T
	client.Object
}

func get[T any, P pointer[T]](f *fixture, name string) P {
	f.Helper()
	object := P(new(T))
	require.NoError(f, f.api.Get(f.Context(), f.key(name), object))
	return object
}

func exists[T any, P pointer[T]](f *fixture, name string) bool {
	f.Helper()
	err := f.api.Get(f.Context(), f.key(name), P(new(T)))
	require.NoError(f, client.IgnoreNotFound(err))
	return err == nil
}

func edit[T any, P pointer[T]](f *fixture, name string, change func(P)) {
	f.Helper()
	before, after := changed(f, name, change)
	require.NoError(f, f.api.Patch(f.Context(), after, client.MergeFrom(before)))
}

func editStatus[T any, P pointer[T]](f *fixture, name string, change func(P)) {
	f.Helper()
	before, after := changed(f, name, change)
	require.NoError(f, f.api.Status().Patch(f.Context(), after, client.MergeFrom(before)))
}

func changed[T any, P pointer[T]](f *fixture, name string, change func(P)) (before, after P) {
	before = get[T, P](f, name)
	after = before.DeepCopyObject().(P)
	change(after)
	return before, after
}

func (f *fixture) addCluster() {
	f.create(&clusterv1.Cluster{ObjectMeta: f.meta(clusterName), Spec: clusterv1.ClusterSpec{
		ControlPlaneEndpoint: clusterv1.APIEndpoint{Host: "api.invalid", Port: 6443},
		ControlPlaneRef:      clusterv1.ContractVersionedObjectReference{APIGroup: "controlplane.cluster.x-k8s.io", Kind: "KubeadmControlPlane", Name: clusterName},
	}})
	editStatus(f, clusterName, func(c *clusterv1.Cluster) { c.Status.Initialization.InfrastructureProvisioned = new(true) })
}

var sharedCertificates = sync.OnceValues(func() (secret.Certificates, error) {
	certificates := secret.NewCertificatesForInitialControlPlane(&bootstrapv1.ClusterConfiguration{EncryptionAlgorithm: bootstrapv1.EncryptionAlgorithmECDSAP256})
	return certificates, certificates.Generate()
})

func (f *fixture) addCertificates() {
	certificates, err := sharedCertificates()
	require.NoError(f, err)
	for _, certificate := range certificates {
		s := certificate.AsSecret(f.key(clusterName), metav1.OwnerReference{}).DeepCopy()
		s.OwnerReferences = nil
		f.create(s)
	}
}

func (f *fixture) initialise() {
	editStatus(f, clusterName, func(c *clusterv1.Cluster) {
		conditions.Set(c, metav1.Condition{Type: clusterv1.ClusterControlPlaneInitializedCondition, Status: metav1.ConditionTrue, Reason: "Initialized"})
	})
}

func machineSpec(name string) clusterv1.MachineSpec {
	return clusterv1.MachineSpec{
		ClusterName:       clusterName,
		Version:           "v1.34.3",
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "AnyMachine", Name: name},
		Bootstrap: clusterv1.Bootstrap{
			ConfigRef: clusterv1.ContractVersionedObjectReference{APIGroup: bootstrapv1.GroupVersion.Group, Kind: configKind, Name: name},
		},
	}
}

type option func(*bootstrapv1.KubeadmConfig)

// addWorker, addControlPlane and addPool create an owner and a config of the same name.
func (f *fixture) addWorker(name string, options ...option) {
	f.addOwned(&clusterv1.Machine{ObjectMeta: f.meta(name), Spec: machineSpec(name)}, machineKind, options)
}

func (f *fixture) addControlPlane(name string, options ...option) {
	machine := &clusterv1.Machine{ObjectMeta: f.meta(name), Spec: machineSpec(name)}
	machine.Labels = map[string]string{clusterv1.ClusterNameLabel: clusterName, clusterv1.MachineControlPlaneLabel: ""}
	f.addOwned(machine, machineKind, options)
}

func (f *fixture) addPool(name string, options ...option) {
	f.addOwned(&clusterv1.MachinePool{ObjectMeta: f.meta(name), Spec: clusterv1.MachinePoolSpec{
		ClusterName: clusterName, Replicas: new(int32(1)), Template: clusterv1.MachineTemplateSpec{Spec: machineSpec(name)},
	}}, poolKind, options)
}

func (f *fixture) addOwned(owner client.Object, kind string, options []option) {
	f.create(owner)
	config := &bootstrapv1.KubeadmConfig{ObjectMeta: f.meta(owner.GetName())}
	config.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, clusterv1.GroupVersion.WithKind(kind))}
	for _, apply := range options {
		apply(config)
	}
	f.create(config)
}

func withFileFrom(secretName, key string) option {
	return func(c *bootstrapv1.KubeadmConfig) {
		c.Spec.Files = append(c.Spec.Files, bootstrapv1.File{
			Path:        fmt.Sprint("/etc/file-", len(c.Spec.Files)),
			ContentFrom: bootstrapv1.FileSource{Secret: bootstrapv1.SecretFileSource{Name: secretName, Key: key}},
		})
	}
}

func (f *fixture) addSecret(name, key, value string) {
	f.create(&corev1.Secret{ObjectMeta: f.meta(name), Data: map[string][]byte{key: []byte(value)}})
}

// handOver does what Cluster API does once a config has data.
func (f *fixture) handOver(name string) {
	edit(f, name, func(m *clusterv1.Machine) { m.Spec.Bootstrap.DataSecretName = &name })
}

func (f *fixture) join(name string) {
	editStatus(f, name, func(m *clusterv1.Machine) { m.Status.NodeRef.Name = name })
}

func (f *fixture) config(name string) *bootstrapv1.KubeadmConfig {
	f.Helper()
	return get[bootstrapv1.KubeadmConfig](f, name)
}

func (f *fixture) data(name string) string {
	f.Helper()
	return string(get[corev1.Secret](f, name).Data[valueKey])
}

func (f *fixture) condition(name, conditionType string) metav1.Condition {
	f.Helper()
	if found := conditions.Get(f.config(name), conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// token returns the token in a config's spec.
func (f *fixture) token(name string) token.Token {
	f.Helper()
	parsed, ok := token.Parse(f.config(name).Spec.JoinConfiguration.Discovery.BootstrapToken.Token)
	require.True(f, ok, "config %s has no token", name)
	return parsed
}

// tokenSecret returns nil if the workload cluster does not know the token.
func (f *fixture) tokenSecret(t token.Token) *corev1.Secret {
	f.Helper()
	found, err := reconcile.Get(f.Context(), f.api, metav1.NamespaceSystem, "bootstrap-token-"+t.ID, &corev1.Secret{})
	require.NoError(f, err)
	return found
}

// tokensMadeFor returns the IDs of all tokens that were made for a config.
func (f *fixture) tokensMadeFor(name string) []string {
	var all corev1.SecretList
	require.NoError(f, f.api.List(f.Context(), &all, client.InNamespace(metav1.NamespaceSystem)))
	var ids []string
	for _, s := range all.Items {
		if strings.HasSuffix(string(s.Data["description"]), " "+f.key(name).String()) {
			ids = append(ids, string(s.Data["token-id"]))
		}
	}
	return ids
}
