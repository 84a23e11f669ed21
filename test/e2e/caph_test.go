//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/caphtest"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/lab"
)

// claimedSecrets are those that CAPH claims for a cluster.
var claimedSecrets = []string{"hcloud", "robot-ssh"}

// handToCAPH removes Werft and every trace of it from a running cluster, and installs a stand-in for CAPH.
func (c *cluster) handToCAPH(t *testing.T, hosts []lab.Host, running fleet) {
	t.Helper()
	hetzner := c.infrastructure(t)
	c.setPaused(t, true)
	clusterctl(t, "delete", "--infrastructure", werftProvider)
	await(t, "the manager gone", soon, func(ctx context.Context) error {
		var pods corev1.PodList
		err := env.Client.List(ctx, &pods, client.MatchingLabels{clusterv1.ProviderNameLabel: "infrastructure-" + werftProvider})
		if len(pods.Items) > 0 {
			return errors.New("it still runs")
		}
		return err
	})
	installCAPH(t)

	p := project(t)
	for _, resource := range c.resources(p) {
		require.NoError(t, resource.relabel(t.Context(), caphtest.WithoutWerft(resource.Labels)))
	}

	store := caphtest.Store{TB: t, Client: env.Client, Namespace: c.Namespace}
	old := store
	old.OldFinalizers = true
	store.Cluster(hetzner.Name, caphtest.ResourcesOf(hetzner.Name, p))
	store.Secret(claimedSecrets[0], hetzner)
	old.Secret(claimedSecrets[1], hetzner)
	old.CloudMachine(running.controlPlanes[0].Spec.InfrastructureRef.Name, serverOf(t, running.controlPlanes[0]))
	for _, obj := range c.objects {
		if obj.GetKind() == "HCloudMachineTemplate" {
			store.CloudMachineTemplate(obj.GetName())
		}
	}
	worker := running.workers[0].Spec.InfrastructureRef.Name
	for _, host := range hosts {
		left := caphtest.Host{Name: host.Name, Server: inRobot(t, host), Disks: host.Disks}
		if host.Number == hostOf(t, hosts, running.workers[0]).Number {
			left.Cluster, left.Machine, left.State = hetzner.Name, worker, "provisioned"
			var owner infrav1.HetznerBareMetalHost
			require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: c.Namespace, Name: host.Name}, &owner))
			store.BootstrapSecret(*running.workers[0].Spec.Bootstrap.DataSecretName, &owner)
		}
		store.Host(left)
	}
	require.NoError(t, env.Client.Delete(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: worker + "-ssh-access"}}))
	c.setPaused(t, false)

	// For some seconds after a CRD changes, open watches still prune by the old schema. A running CAPH would
	// write again, and so put Cluster API's cache right.
	await(t, "CAPH's status read by Cluster API", soon, func(ctx context.Context) error {
		_, err := env.Kubectl(ctx, nil, "annotate", "hetznerclusters,hcloudmachines,hetznerbaremetalmachines", "--all", "--namespace", c.Namespace,
			"--overwrite", "example.com/written="+time.Now().Format(time.RFC3339))
		var owner clusterv1.Cluster
		if err := errors.Join(err, env.Client.Get(ctx, c.ObjectKey, &owner)); err != nil {
			return err
		}
		if owner.Status.ObservedGeneration != owner.Generation || len(owner.Status.FailureDomains) == 0 {
			return errors.New("the Cluster has no failure domains")
		}
		return nil
	})
}

// caphManager has no pod: what CAPH's would have written, handToCAPH does.
const caphManager = `apiVersion: v1
kind: Namespace
metadata: {name: caph-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: caph-controller-manager, namespace: caph-system}
spec:
  replicas: 0
  selector: {matchLabels: {control-plane: caph}}
  template:
    metadata: {labels: {control-plane: caph}}
    spec: {containers: [{name: manager, image: "caph.invalid/manager:v1.1.8"}]}
`

const caphMetadata = `apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Metadata
releaseSeries: [{major: 1, minor: 1, contract: v1beta1}]
`

// installCAPH has clusterctl install the stand-in, so that Cluster API reads the objects by the older contract.
func installCAPH(t *testing.T) {
	t.Helper()
	if caphtest.Schema(t) == nil {
		t.Logf("%s names no file, so the stand-in's CRDs take any field", caphtest.SchemaVariable)
	}
	components := []byte(caphManager)
	for _, crd := range caphtest.CRDs(t) {
		text, err := yaml.Marshal(crd)
		require.NoError(t, err)
		components = fmt.Appendf(components, "---\n%s", text)
		kubectl(t, "label", "crd", crd.Name, clusterv1.GroupVersion.String()+"-", "clusterctl.cluster.x-k8s.io/move-")
	}

	// clusterctl reads the contract from the core provider's repository too.
	var config struct {
		Providers []map[string]string `json:"providers"`
	}
	text, err := os.ReadFile(env.Env["CLUSTERCTL_CONFIG"])
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &config))
	dir := filepath.Join(t.TempDir(), "infrastructure-"+caphProvider, "v1.1.8")
	componentsPath, configPath := filepath.Join(dir, "infrastructure-components.yaml"), filepath.Join(dir, "clusterctl.yaml")
	config.Providers = append(config.Providers, map[string]string{"name": caphProvider, "type": "InfrastructureProvider", "url": componentsPath})
	text, err = yaml.Marshal(config)
	require.NoError(t, errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(configPath, text, 0o644),
		os.WriteFile(componentsPath, components, 0o644), os.WriteFile(filepath.Join(dir, "metadata.yaml"), []byte(caphMetadata), 0o644)))
	_, err = env.Clusterctl(t.Context(), map[string]string{"CLUSTERCTL_CONFIG": configPath}, "init", "--infrastructure", caphProvider+":v1.1.8")
	require.NoError(t, err)
}

// resource is one at Hetzner, of any kind.
type resource struct {
	hetznersim.Meta
	relabel func(context.Context, map[string]string) error
}

// resources returns all that has CAPH's label for the cluster.
func (c *cluster) resources(p hetznersim.ProjectState) (all []resource) {
	api := env.HCloud()
	for _, r := range p.Servers {
		all = append(all, resource{r.Meta, func(ctx context.Context, labels map[string]string) error {
			_, _, err := api.Server.Update(ctx, &hcloud.Server{ID: r.ID}, hcloud.ServerUpdateOpts{Labels: labels})
			return err
		}})
	}
	for _, r := range p.Networks {
		all = append(all, resource{r.Meta, func(ctx context.Context, labels map[string]string) error {
			_, _, err := api.Network.Update(ctx, &hcloud.Network{ID: r.ID}, hcloud.NetworkUpdateOpts{Labels: labels})
			return err
		}})
	}
	for _, r := range p.LoadBalancers {
		all = append(all, resource{r.Meta, func(ctx context.Context, labels map[string]string) error {
			_, _, err := api.LoadBalancer.Update(ctx, &hcloud.LoadBalancer{ID: r.ID}, hcloud.LoadBalancerUpdateOpts{Labels: labels})
			return err
		}})
	}
	for _, r := range p.PlacementGroups {
		all = append(all, resource{r.Meta, func(ctx context.Context, labels map[string]string) error {
			_, _, err := api.PlacementGroup.Update(ctx, &hcloud.PlacementGroup{ID: r.ID}, hcloud.PlacementGroupUpdateOpts{Labels: labels})
			return err
		}})
	}
	return slices.DeleteFunc(all, func(r resource) bool { return r.Labels["caph-cluster-"+c.Name] == "" })
}
