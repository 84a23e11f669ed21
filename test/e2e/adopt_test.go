//go:build e2e

package e2e

import (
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
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

const (
	caphProvider  = "hetzner"
	werftProvider = "werft-hetzner"
)

// TestAdopt follows docs/switching.md, from a running hybrid cluster whose objects and resources are as CAPH leaves them.
func TestAdopt(t *testing.T) {
	empty := project(t)
	c, hosts := generateHybrid(t)
	pauseOthers(t)
	t.Cleanup(func() { c.recoverFromSwitch(t) })
	// A cluster of CAPH's has a CNI of its own, and its hosts have no label of Werft's.
	c.addLocalCNI(t)
	edit(t, c, func(template *infrav1.HetznerBareMetalMachineTemplate) {
		template.Spec.Template.Spec.HostSelector.MatchLabels = nil
	})
	var setup infrav1.NodeSetupSpec
	edit(t, c, func(hetzner *infrav1.HetznerCluster) {
		hetzner.Spec.NodeSetup.PodNetwork, hetzner.Spec.NodeAgent = infrav1.PodNetworkNone, infrav1.NodeAgentSpec{}
		setup = hetzner.Spec.NodeSetup
		// CAPH has none of these fields.
		hetzner.Spec.Volumes, hetzner.Spec.ServiceLoadBalancers = infrav1.VolumesSpec{}, infrav1.ServiceLoadBalancersSpec{}
		hetzner.Spec.MetricsServer = infrav1.MetricsServerSpec{}
		hetzner.Spec.ControlPlaneLoadBalancer.DeleteProtection = false
		for i := range hetzner.Spec.HCloudPlacementGroups {
			hetzner.Spec.HCloudPlacementGroups[i].Overflow = false
		}
	})

	var running fleet
	stage(t, "start from CAPH", func(t *testing.T) {
		env.DiagnoseOnFailure(t) // Before recoverFromSwitch changes everything.
		c.apply(t)
		running = c.awaitBareMetal(t, 1, 1)
		c.handToCAPH(t, hosts, running)
		c.awaitSettled(t)
	})
	watch := newWitness(t, running)

	stage(t, "switch", func(t *testing.T) {
		env.DiagnoseOnFailure(t)
		c.backUp(t)
		c.setPaused(t, true)
		clusterctl(t, "delete", "--infrastructure", caphProvider)
		clusterctl(t, "init", "--infrastructure", werftProvider, "--wait-providers")
		kubectl(t, "wait", "hetznerclusters", "--all", "--namespace", c.Namespace, "--for=condition=Adopted", "--timeout=10m")
		t.Log("\n" + kubectl(t, "get", "hetznerclusters,hcloudmachines,hetznerbaremetalmachines,hetznerbaremetalhosts", "--all-namespaces"))
		c.checkAdopted(t)
		c.setPaused(t, false)
	})

	stage(t, "nothing is disturbed", func(t *testing.T) {
		c.awaitSettled(t)
		c.reapplyAsWrittenForCAPH(t)
		now := c.awaitSettled(t)
		c.awaitGreen(t)
		assert.Equal(t, running.controlPlanes[0].UID, now.controlPlanes[0].UID)
		assert.Equal(t, running.workers[0].UID, now.workers[0].UID)
		watch.assertUndisturbed(t, now)
	})

	stage(t, "scale", func(t *testing.T) {
		// The lab has no cloud controller manager to initialise the new Nodes, and the manifest no scripts to set them up.
		edit(t, c, func(hetzner *infrav1.HetznerCluster) {
			hetzner.Spec.InitializeNodes, hetzner.Spec.NodeSetup = true, setup
		})
		edit(t, c, func(md *clusterv1.MachineDeployment) { md.Spec.Replicas = new(int32(1)) })
		c.scaleBareMetal(t, 2)
		now := c.awaitBareMetal(t, 1, 3)
		assert.Subset(t, names(now.all()), names(running.all()))
		c.workload(t)
		c.assertNoNodeAgent(t)
		status, p := c.infrastructure(t).Status, project(t)
		assert.Len(t, p.Networks, len(empty.Networks)+1)
		assert.Len(t, p.PlacementGroups, len(empty.PlacementGroups)+len(status.HCloudPlacementGroups))
	})

	stage(t, "delete", func(t *testing.T) {
		c.delete(t)
		for _, host := range hosts {
			c.checkReleased(t, host)
		}
		assert.Empty(t, empty.Diff(project(t)))
		await(t, "the bootstrap Secret that the host owned gone", soon, func(ctx context.Context) error {
			key := client.ObjectKey{Namespace: c.Namespace, Name: *running.workers[0].Spec.Bootstrap.DataSecretName}
			var secret corev1.Secret
			if err := env.Client.Get(ctx, key, &secret); err != nil {
				return client.IgnoreNotFound(err)
			}
			return fmt.Errorf("it has the owners %v", secret.OwnerReferences)
		})
		await(t, "the Secrets kept and free", soon, func(ctx context.Context) error {
			for _, name := range claimedSecrets {
				var secret corev1.Secret
				if err := env.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: name}, &secret); err != nil {
					return err
				}
				if len(secret.Finalizers)+len(secret.OwnerReferences) > 0 {
					return fmt.Errorf("%s has %v and %v", name, secret.Finalizers, secret.OwnerReferences)
				}
			}
			return nil
		})
	})
}

func clusterctl(t *testing.T, args ...string) {
	t.Helper()
	_, err := env.Clusterctl(context.Background(), nil, args...) // It also runs in a cleanup.
	require.NoError(t, err)
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := env.Kubectl(context.Background(), nil, args...) // It also runs in a cleanup.
	require.NoError(t, err)
	return string(out)
}

// pauseOthers keeps the lab's other clusters out of a change of providers, until the test ends.
func pauseOthers(t *testing.T) {
	t.Helper()
	var all clusterv1.ClusterList
	require.NoError(t, env.Client.List(t.Context(), &all))
	for _, other := range all.Items {
		if other.Spec.Paused == nil || !*other.Spec.Paused {
			(&cluster{ObjectKey: client.ObjectKeyFromObject(&other)}).setPaused(t, true)
			t.Cleanup(func() { unpause(t, client.ObjectKeyFromObject(&other)) })
		}
	}
}

// unpause is for cleanups.
func unpause(t *testing.T, key client.ObjectKey) {
	t.Helper()
	owner := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":false}}`))
	assert.NoError(t, client.IgnoreNotFound(env.Client.Patch(context.Background(), owner, patch)))
}

func (c *cluster) backUp(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	clusterctl(t, "move", "--namespace", c.Namespace, "--to-directory", dir)
	files, err := filepath.Glob(filepath.Join(dir, "HetznerCluster_*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	saved, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.NotContains(t, string(saved), infrav1.Prefix, "the start holds nothing of Werft's")
	assert.Contains(t, kubectl(t, "get", "hetznerclusters,hcloudmachines,hetznerbaremetalmachines,hetznerbaremetalhosts", "--all-namespaces", "--output=yaml"),
		"provisioningState: provisioned")
}

// checkAdopted looks, while the cluster is still paused, at what the condition Adopted has promised.
func (c *cluster) checkAdopted(t *testing.T) {
	t.Helper()
	hetzner, p := c.infrastructure(t), project(t)
	assert.True(t, conditions.IsTrue(hetzner, clusterv1.PausedCondition))
	ownerID := hetzner.Annotations[infrav1.OwnerIDAnnotation]
	require.NotEmpty(t, ownerID)
	found := c.resources(p)
	assert.Len(t, found, 5, "a server, a network, a load balancer and two placement groups")
	for _, resource := range found {
		assert.Equal(t, ownerID, resource.Labels[infrav1.OwnerLabel], resource.Name)
	}
	states := kubectl(t, "get", "hetznerbaremetalhosts", "--namespace", c.Namespace, "--output=jsonpath={.items[*].status.record.state}")
	assert.Contains(t, strings.Fields(states), string(infrav1.HostProvisioned))
}

// awaitSettled waits until Cluster API has seen the end of a pause, and wants no Machine replaced.
func (c *cluster) awaitSettled(t *testing.T) fleet {
	t.Helper()
	await(t, "the cluster available", soon, func(ctx context.Context) error {
		var owner clusterv1.Cluster
		if err := env.Client.Get(ctx, c.ObjectKey, &owner); err != nil {
			return err
		}
		if owner.Status.ObservedGeneration != owner.Generation || !conditions.IsTrue(&owner, clusterv1.AvailableCondition) || len(owner.Status.FailureDomains) == 0 {
			return fmt.Errorf("generation %d of %d: %s", owner.Status.ObservedGeneration, owner.Generation, conditions.GetMessage(&owner, clusterv1.AvailableCondition))
		}
		return nil
	})
	return c.awaitMachines(t, 1, 1, func(m clusterv1.Machine) error {
		if !conditions.IsFalse(&m, clusterv1.PausedCondition) || !conditions.IsTrue(&m, clusterv1.MachineUpToDateCondition) {
			return errors.New("paused, or not up to date")
		}
		return nil
	})
}

// reapplyAsWrittenForCAPH applies the manifest with an empty endpoint host, and waits until the provider has
// been over everything again.
func (c *cluster) reapplyAsWrittenForCAPH(t *testing.T) {
	t.Helper()
	endpoint := *c.infrastructure(t).Spec.ControlPlaneEndpoint
	edit(t, c, func(hetzner *infrav1.HetznerCluster) {
		hetzner.Spec.InitializeNodes, hetzner.Spec.NodeSetup = false, infrav1.NodeSetupSpec{}
	})
	require.NoError(t, unstructured.SetNestedField(c.hetznerCluster(t).Object, "", "spec", "controlPlaneEndpoint", "host"))
	await(t, "the manifest accepted", soon, func(ctx context.Context) error {
		_, err := env.Kubectl(ctx, c.manifest(t), "apply", "--filename=-")
		return err
	})
	await(t, "the endpoint refilled and the host contacted", soon, func(ctx context.Context) error {
		hetzner := c.infrastructure(t)
		if *hetzner.Spec.ControlPlaneEndpoint != endpoint || hetzner.Status.ObservedGeneration != hetzner.Generation || !conditions.IsTrue(hetzner, infrav1.LoadBalancerReadyCondition) {
			return fmt.Errorf("the endpoint is %v: %s", *hetzner.Spec.ControlPlaneEndpoint, conditions.GetMessage(hetzner, clusterv1.ReadyCondition))
		}
		var hosts infrav1.HetznerBareMetalHostList
		if err := env.Client.List(ctx, &hosts, client.InNamespace(c.Namespace)); err != nil {
			return err
		}
		if !slices.ContainsFunc(hosts.Items, func(h infrav1.HetznerBareMetalHost) bool {
			return conditions.IsTrue(&h, infrav1.SSHKeyCurrentCondition)
		}) {
			return errors.New("no host has been logged in to")
		}
		return nil
	})
}

// recoverFromSwitch leaves Werft installed and the cluster deletable, from whatever state a failure has left.
func (c *cluster) recoverFromSwitch(t *testing.T) {
	t.Helper()
	if !t.Failed() {
		return
	}
	ctx := context.Background()
	var providers clusterctlv1.ProviderList
	require.NoError(t, env.Client.List(ctx, &providers))
	installed := func(name string) bool {
		return slices.ContainsFunc(providers.Items, func(p clusterctlv1.Provider) bool { return p.ProviderName == name })
	}
	if installed(caphProvider) {
		clusterctl(t, "delete", "--infrastructure", caphProvider)
	}
	if !installed(werftProvider) {
		clusterctl(t, "init", "--infrastructure", werftProvider, "--wait-providers")
	}
	unpause(t, c.ObjectKey)
}
