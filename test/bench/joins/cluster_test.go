//go:build bench

package joins

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/templatetest"
)

const (
	namespace   = metav1.NamespaceDefault
	clusterName = "demo"
)

// cluster is the default template's cluster with a running control plane. It plays Cluster API's part, so that
// the provider shares the machine with nothing but the API servers.
type cluster struct {
	management, workload *frame.APIServer
	api                  client.Client
	version              string
	worker               bootstrapv1.KubeadmConfigSpec

	mu sync.Mutex
	// ready holds the configs that have data.
	ready sets.Set[string]
}

func newCluster(t *testing.T, provider frame.Provider) *cluster {
	t.Helper()
	c := &cluster{
		management: frame.StartAPIServer(t, "management", frame.ClusterAPI, provider),
		workload:   frame.StartAPIServer(t, "workload"),
		ready:      sets.New[string](),
	}
	require.NoError(t, bootstrapv1.AddToScheme(c.management.Scheme))
	c.api = c.management.Client

	object, controlPlane, workers := &clusterv1.Cluster{}, &controlplanev1.KubeadmControlPlane{}, &bootstrapv1.KubeadmConfigTemplate{}
	readTemplate(t, map[string]client.Object{"Cluster": object, "KubeadmControlPlane": controlPlane, "KubeadmConfigTemplate": workers})
	c.version, c.worker = controlPlane.Spec.Version, workers.Spec.Template.Spec
	object.Spec.ControlPlaneEndpoint = clusterv1.APIEndpoint{Host: "api.invalid", Port: 443}
	require.NoError(t, errors.Join(c.api.Create(t.Context(), object), c.api.Create(t.Context(), controlPlane)))

	c.management.WriteKubeconfig(t, object, c.workload.Env)
	certificates := secret.NewCertificatesForInitialControlPlane(&bootstrapv1.ClusterConfiguration{})
	require.NoError(t, certificates.Generate())
	owner := metav1.NewControllerRef(controlPlane, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
	require.NoError(t, certificates.SaveGenerated(t.Context(), c.api, client.ObjectKeyFromObject(object), *owner))

	object.Status.Initialization = clusterv1.ClusterInitializationStatus{InfrastructureProvisioned: new(true), ControlPlaneInitialized: new(true)}
	conditions.Set(object, metav1.Condition{Type: clusterv1.ClusterControlPlaneInitializedCondition, Status: metav1.ConditionTrue, Reason: "Initialized"})
	require.NoError(t, c.api.Status().Update(t.Context(), object))
	c.watchConfigs(t)
	return c
}

func readTemplate(t *testing.T, byKind map[string]client.Object) {
	t.Helper()
	for _, object := range templatetest.Generate(t, frame.DefaultTemplate, map[string]string{"CLUSTER_NAME": clusterName, "SSH_KEY_NAME": clusterName}) {
		if into := byKind[object.GetKind()]; into != nil {
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into))
			into.SetNamespace(namespace)
		}
	}
}

func (c *cluster) watchConfigs(t *testing.T) {
	t.Helper()
	informers, err := cache.New(c.management.Config, cache.Options{Scheme: c.management.Scheme})
	require.NoError(t, err)
	informer, err := informers.GetInformer(t.Context(), &bootstrapv1.KubeadmConfig{})
	require.NoError(t, err)
	note := func(object any) {
		if config, ok := object.(*bootstrapv1.KubeadmConfig); ok && config.Status.DataSecretName != "" {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.ready.Insert(config.Name)
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, object any) { note(object) }})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, informers.Start(t.Context())) })
	t.Cleanup(running.Wait)
}

func (c *cluster) withData() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.ready)
}

// each does work for n workers, ten at a time.
func each(t *testing.T, n int, work func(name string) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(10)
	for i := range n {
		group.Go(func() error { return work(fmt.Sprint("worker-", i)) })
	}
	require.NoError(t, group.Wait())
}

func metaOf(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: clusterName}}
}

func (c *cluster) createWorker(ctx context.Context, name string) error {
	machine := &clusterv1.Machine{ObjectMeta: metaOf(name), Spec: clusterv1.MachineSpec{
		ClusterName:       clusterName,
		Version:           c.version,
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "HCloudMachine", Name: name},
		Bootstrap: clusterv1.Bootstrap{
			ConfigRef: clusterv1.ContractVersionedObjectReference{APIGroup: bootstrapv1.GroupVersion.Group, Kind: "KubeadmConfig", Name: name},
		},
	}}
	if err := c.api.Create(ctx, machine); err != nil {
		return err
	}
	config := &bootstrapv1.KubeadmConfig{ObjectMeta: metaOf(name), Spec: *c.worker.DeepCopy()}
	config.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(machine, clusterv1.GroupVersion.WithKind("Machine"))}
	return c.api.Create(ctx, config)
}

func (c *cluster) registerNode(ctx context.Context, name string) error {
	patch := fmt.Appendf(nil, `{"status":{"nodeRef":{"name":%q},"initialization":{"bootstrapDataSecretCreated":true,"infrastructureProvisioned":true}}}`, name)
	return c.api.Status().Patch(ctx, &clusterv1.Machine{ObjectMeta: metaOf(name)}, client.RawPatch(types.MergePatchType, patch))
}

// tokens returns those that the workload cluster accepts.
func (c *cluster) tokens(t *testing.T) map[string]bool {
	t.Helper()
	var secrets corev1.SecretList
	require.NoError(t, c.workload.Client.List(t.Context(), &secrets, client.MatchingFields{"type": string(bootstrapapi.SecretTypeBootstrapToken)}))
	tokens := map[string]bool{}
	for _, s := range secrets.Items {
		tokens[string(s.Data[bootstrapapi.BootstrapTokenIDKey])+"."+string(s.Data[bootstrapapi.BootstrapTokenSecretKey])] = true
	}
	return tokens
}

var tokenInData = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)

// checkData makes sure that a provider has done the work that it was timed for.
func (c *cluster) checkData(t *testing.T, workers int) {
	t.Helper()
	var secrets corev1.SecretList
	require.NoError(t, c.api.List(t.Context(), &secrets, client.InNamespace(namespace)))
	valid := c.tokens(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	checked := 0
	for _, s := range secrets.Items {
		if data := string(s.Data["value"]); c.ready.Has(s.Name) {
			require.True(t, valid[tokenInData.FindString(data)], "the workload cluster lacks the token of %s", s.Name)
			require.Contains(t, data, "kubeadm join")
			checked++
		}
	}
	require.Equal(t, workers, checked)
}
