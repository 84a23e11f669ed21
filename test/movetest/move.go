// Package movetest runs the real `clusterctl move` on the tests' API servers.
package movetest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/testenv"
)

// Owners that clusterctl does not move. No garbage collector runs, so they need not exist.
var (
	SealedSecret   = metav1.OwnerReference{APIVersion: "bitnami.com/v1alpha1", Kind: "SealedSecret", Name: "sealed", UID: "sealed", Controller: new(true)}
	ExternalSecret = metav1.OwnerReference{APIVersion: "external-secrets.io/v1", Kind: "ExternalSecret", Name: "external", UID: "external", Controller: new(true)}
)

// Clusterctl works on one namespace of a management cluster.
type Clusterctl struct {
	tb                       testing.TB
	env                      *testenv.Env
	program, home, namespace string
	kubeconfig               string
}

// New labels the CRDs as `clusterctl init` does. It also marks the namespace's Clusters as initialized and
// gives its Machines a Node, without which clusterctl refuses.
func New(tb testing.TB, env *testenv.Env, namespace string) Clusterctl {
	tb.Helper()
	ctx, home := tb.Context(), tb.TempDir()
	program, err := toolchain.Path(ctx, toolchain.Clusterctl)
	require.NoError(tb, err)
	c := Clusterctl{tb: tb, env: env, program: program, home: home, namespace: namespace, kubeconfig: filepath.Join(home, "kubeconfig")}
	require.NoError(tb, os.WriteFile(c.kubeconfig, env.KubeConfig, 0o600))

	crds := &metav1.PartialObjectMetadataList{}
	crds.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinitionList"))
	require.NoError(tb, env.Client.List(ctx, crds))
	label := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:""}}}`, clusterctlv1.ClusterctlLabel))
	for _, crd := range crds.Items {
		require.NoError(tb, env.Client.Patch(ctx, &crd, label))
	}
	c.finishProvisioning()
	return c
}

func (c Clusterctl) finishProvisioning() {
	ctx, api := c.tb.Context(), c.env.Client
	var clusters clusterv1.ClusterList
	require.NoError(c.tb, api.List(ctx, &clusters, client.InNamespace(c.namespace)))
	for _, cluster := range clusters.Items {
		before := cluster.DeepCopy()
		cluster.Status.Initialization = clusterv1.ClusterInitializationStatus{InfrastructureProvisioned: new(true), ControlPlaneInitialized: new(true)}
		conditions.Set(&cluster, metav1.Condition{Type: clusterv1.ClusterControlPlaneInitializedCondition, Status: metav1.ConditionTrue, Reason: "Initialized"})
		require.NoError(c.tb, api.Status().Patch(ctx, &cluster, client.MergeFrom(before)))
	}
	var machines clusterv1.MachineList
	require.NoError(c.tb, api.List(ctx, &machines, client.InNamespace(c.namespace)))
	for _, machine := range machines.Items {
		before := machine.DeepCopy()
		machine.Status.NodeRef.Name = machine.Name
		require.NoError(c.tb, api.Status().Patch(ctx, &machine, client.MergeFrom(before)))
	}
}

// MoveTo moves the namespace. It may be called from any goroutine.
func (c Clusterctl) MoveTo(target Clusterctl) error {
	return c.move("--namespace", c.namespace, "--kubeconfig", c.kubeconfig, "--to-kubeconfig", target.kubeconfig)
}

// BackUp returns a folder with the namespace's objects.
func (c Clusterctl) BackUp() string {
	c.tb.Helper()
	folder := c.tb.TempDir()
	require.NoError(c.tb, c.move("--namespace", c.namespace, "--kubeconfig", c.kubeconfig, "--to-directory", folder))
	return folder
}

// Restore creates those objects of a backup that do not exist.
func (c Clusterctl) Restore(folder string) {
	c.tb.Helper()
	require.NoError(c.tb, c.move("--from-directory", folder))
}

func (c Clusterctl) move(args ...string) error {
	cmd := exec.CommandContext(c.tb.Context(), c.program, append([]string{"move"}, args...)...)
	cmd.Env = []string{"HOME=" + c.home, "KUBECONFIG=" + c.kubeconfig, "CLUSTERCTL_DISABLE_VERSIONCHECK=true"}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("clusterctl move: %w\n%s", err, out)
	}
	return nil
}
