//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/gitops"
)

// checkFlavorsReapply shows what Cluster API's webhooks and controllers make of every flavor and of the
// example fleet. Their namespaces have no credentials, so nothing is ordered from Hetzner.
func checkFlavorsReapply(t *testing.T) {
	for name, generate := range map[string]func(*testing.T, string) []unstructured.Unstructured{"flavors": everyFlavor, "fleet": exampleFleet} {
		t.Run(name, func(t *testing.T) {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name + "-" + rand.String(5)}}
			require.NoError(t, env.Client.Create(t.Context(), namespace))
			t.Cleanup(func() {
				ctx := context.Background()
				assert.NoError(t, env.Client.DeleteAllOf(ctx, &clusterv1.Cluster{}, client.InNamespace(namespace.Name)))
				assert.NoError(t, env.Client.Delete(ctx, namespace))
			})
			env.DiagnoseOnFailure(t)

			repository := gitops.New(env.Kubectl, generate(t, namespace.Name))
			repository.Apply(t, gitops.ServerSide)
			sets := awaitMachineSets(t, namespace.Name)
			repository.CheckReapply(t, gitops.ServerSide)
			assert.ElementsMatch(t, sets, awaitMachineSets(t, namespace.Name), "a rollout has begun")
		})
	}
}

func everyFlavor(t *testing.T, namespace string) (objects []unstructured.Unstructured) {
	t.Helper()
	files, err := filepath.Glob("../../templates/cluster-template*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	variables := map[string]string{"HCLOUD_NETWORK_NAME": "backbone", "POD_CIDR": "10.0.128.0/17", "BAREMETAL_WORKER_COUNT": "0"}
	for _, file := range files {
		if _, err := os.Readlink(file); err == nil {
			continue // A flavor's second name.
		}
		flavor := strings.TrimPrefix(strings.TrimSuffix(strings.TrimPrefix(filepath.Base(file), "cluster-template"), ".yaml"), "-")
		c := &cluster{ObjectKey: client.ObjectKey{Namespace: namespace, Name: cmp.Or(flavor, "default")}}
		c.generate(t, clusterSpec{flavor: flavor, controlPlanes: 1, variables: variables})
		objects = append(objects, c.objects...)
	}
	return objects
}

func exampleFleet(t *testing.T, namespace string) []unstructured.Unstructured {
	t.Helper()
	manifest, err := env.Kubectl(t.Context(), nil, "kustomize", "../../examples/fleet")
	require.NoError(t, err)
	objects, err := utilyaml.ToUnstructured(manifest)
	require.NoError(t, err)
	for _, object := range objects {
		object.SetNamespace(namespace)
	}
	return slices.DeleteFunc(objects, func(object unstructured.Unstructured) bool { return object.GetKind() == "Namespace" })
}

// awaitMachineSets returns the names of a namespace's MachineSets, once Cluster API has taken up every
// Cluster there, and has no more to write on the objects that they refer to.
func awaitMachineSets(t *testing.T, namespace string) (names []string) {
	t.Helper()
	await(t, "Cluster API has taken up "+namespace, soon, func(ctx context.Context) error {
		var clusters clusterv1.ClusterList
		var deployments clusterv1.MachineDeploymentList
		var sets clusterv1.MachineSetList
		in := client.InNamespace(namespace)
		problems := []error{env.Client.List(ctx, &clusters, in), env.Client.List(ctx, &deployments, in), env.Client.List(ctx, &sets, in)}
		for _, c := range clusters.Items {
			if c.Spec.Topology.IsDefined() && !conditions.IsTrue(&c, clusterv1.ClusterTopologyReconciledCondition) {
				problems = append(problems, fmt.Errorf("%s: %s", c.Name, conditions.GetMessage(&c, clusterv1.ClusterTopologyReconciledCondition)))
			}
			if reason := conditions.GetReason(&c, clusterv1.ClusterInfrastructureReadyCondition); reason != infrav1.SecretNotFoundReason {
				problems = append(problems, fmt.Errorf("%s: infrastructure: %s", c.Name, reason))
			}
			if c.Status.ControlPlane == nil || c.Status.ControlPlane.DesiredReplicas == nil {
				problems = append(problems, fmt.Errorf("%s has no control plane", c.Name))
			}
		}
		for _, md := range deployments.Items {
			if md.Annotations[clusterv1.RevisionAnnotation] == "" {
				problems = append(problems, fmt.Errorf("%s has no MachineSet", md.Name))
			}
		}
		names = nil
		for _, set := range sets.Items {
			names = append(names, set.Name)
		}
		return errors.Join(problems...)
	})
	return names
}

// awaitCurrent waits until Flux would take every object of some kinds for ready.
func awaitCurrent(t *testing.T, namespace, kinds string) {
	t.Helper()
	await(t, "kstatus says Current", soon, func(ctx context.Context) error {
		out, err := env.Kubectl(ctx, nil, "get", kinds, "--namespace", namespace, "--output=json")
		if err != nil {
			return err
		}
		var list unstructured.UnstructuredList
		problems := []error{list.UnmarshalJSON(out)}
		for _, object := range list.Items {
			result, err := status.Compute(&object)
			if err == nil && result.Status != status.CurrentStatus {
				err = fmt.Errorf("%s %s is %s: %s", object.GetKind(), object.GetName(), result.Status, result.Message)
			}
			problems = append(problems, err)
		}
		return errors.Join(problems...)
	})
}
