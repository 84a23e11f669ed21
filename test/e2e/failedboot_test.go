//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/lab"
)

// What the manual promises. A failure's time is counted from the server's start, which comes before the failing step.
const (
	correctionTakes = time.Minute
	failureShowsIn  = 2 * time.Minute
)

// TestFailedBoot makes one mistake after the other in the default manifest, and corrects each as the conditions say.
func TestFailedBoot(t *testing.T) {
	missingVersion := env.KubernetesVersion[:strings.LastIndex(env.KubernetesVersion, ".")] + ".99"
	before, created, restarts := project(t), serversCreated(t), restartsRequested(t)
	c := generateCluster(t, clusterSpec{name: "failed", controlPlanes: 1, variables: map[string]string{
		"KUBERNETES_VERSION": missingVersion, "HCLOUD_CONTROL_PLANE_MACHINE_TYPE": "cpx2", "HCLOUD_WORKER_IMAGE_NAME": lab.BareImage,
	}})

	var last clusterv1.Machine
	stage(t, "a mistyped type is corrected", func(t *testing.T) {
		c.apply(t)
		mistyped := c.awaitMachine(t, "the mistake shows", soon, says(infrav1.ServerTypeNotFoundReason, "cpx2"))
		c.correctControlPlaneType(t)
		last = c.awaitMachine(t, "a new Machine has a server", correctionTakes, noneOf(mistyped), hasServer)
	})
	stage(t, "the first control plane powers off, is replaced once and stays", func(t *testing.T) {
		c.awaitMachine(t, "the failure shows", failureShowsIn, says(infrav1.BootFailedReason, "switched itself off", "Kubernetes version"))
		c.awaitMachine(t, "its replacement has a server", correctionTakes, noneOf(last), hasServer)
		last = c.awaitMachine(t, "the second failure shows", failureShowsIn, noneOf(last), says(infrav1.BootFailedReason, "stays for inspection"))
		assert.True(t, annotations.HasSkipRemediation(&last))
		assert.Never(t, func() bool {
			var now clusterv1.Machine
			return env.Client.Get(t.Context(), client.ObjectKeyFromObject(&last), &now) != nil || !now.DeletionTimestamp.IsZero()
		}, 20*time.Second, 2*time.Second)
		assert.Equal(t, created+2, serversCreated(t))
	})
	stage(t, "it comes up with the version corrected", func(t *testing.T) {
		edit(t, c, func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Spec.Version = env.KubernetesVersion })
		c.apply(t)
		c.awaitMachine(t, "a new Machine has a server", correctionTakes, noneOf(last), hasServer)
		last = c.awaitMachines(t, 1, 0).controlPlanes[0]
	})
	c.checkFailingWorkers(t, last, missingVersion)
	assert.Equal(t, restarts, restartsRequested(t), "no server is rebooted or started again")
	stage(t, "delete", func(t *testing.T) {
		c.delete(t)
		assert.Empty(t, before.Diff(project(t)))
	})
}

// checkFailingWorkers scales up the pool, which still has the version that does not exist.
func (c *cluster) checkFailingWorkers(t *testing.T, controlPlane clusterv1.Machine, missingVersion string) {
	t.Helper()
	var failed clusterv1.Machine
	stage(t, "a worker reports the step and the cause", func(t *testing.T) {
		edit(t, c, func(md *clusterv1.MachineDeployment) { md.Spec.Replicas = new(int32(1)) })
		c.apply(t)
		c.awaitMachine(t, "a worker has a server", soon, noneOf(controlPlane), hasServer)
		failed = c.awaitMachine(t, "the failure shows", failureShowsIn, says(infrav1.BootFailedReason, `"Kubernetes download"`, missingVersion, "404"))
		c.awaitEvent(t, infrav1.BootFailedReason, missingVersion)
		c.workload(t)
		await(t, "the report is removed", soon, func(ctx context.Context) error {
			requests, err := c.kubectl(ctx, "get", "certificatesigningrequests")
			if err == nil && strings.Contains(requests, "boot-failure") {
				return errors.New(requests)
			}
			return err
		})
		assert.Equal(t, 1, serverOf(t, failed).Boots)
	})
	stage(t, "a worker whose address is blocked is replaced", func(t *testing.T) {
		require.NoError(t, env.BlockDownloads(t.Context(), 1))
		t.Cleanup(func() { assert.NoError(t, env.BlockDownloads(context.Background(), 0)) })
		edit(t, c, func(md *clusterv1.MachineDeployment) { md.Spec.Template.Spec.Version = env.KubernetesVersion })
		c.apply(t)
		await(t, "the outdated worker goes", correctionTakes, func(ctx context.Context) error {
			if err := env.Client.Get(ctx, client.ObjectKeyFromObject(&failed), &clusterv1.Machine{}); err != nil {
				return client.IgnoreNotFound(err)
			}
			return errors.New("it is still there")
		})
		// The blocked Machine may be gone by now.
		c.awaitEvent(t, infrav1.BootFailedReason, "blocks the server's address")
		c.awaitEvent(t, "Replacing", "another address")
		c.awaitMachine(t, "its replacement has a Node", soon, noneOf(controlPlane), ready)
		c.awaitMachines(t, 1, 1, runs(env.KubernetesVersion))
	})
}

// correctControlPlaneType puts a corrected template under a new name into the manifest.
func (c *cluster) correctControlPlaneType(t *testing.T) {
	t.Helper()
	name := c.Name + "-control-plane"
	edit(t, c, func(template *infrav1.HCloudMachineTemplate) {
		if template.Name == name {
			template.Name, template.Spec.Template.Spec.Type = name+"-2", "cpx22"
		}
	})
	edit(t, c, func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Spec.MachineTemplate.Spec.InfrastructureRef.Name = name + "-2"
	})
	c.apply(t)
}

// awaitMachine returns the first Machine that passes all checks. Unlike awaitFleet, it goes on after a failed boot.
func (c *cluster) awaitMachine(t *testing.T, what string, timeout time.Duration, checks ...func(clusterv1.Machine) error) (found clusterv1.Machine) {
	t.Helper()
	await(t, what, timeout, func(ctx context.Context) error {
		f, err := c.machines(ctx)
		problems := []error{err, errors.New("no such Machine yet")}
		for _, m := range f.all() {
			var failures []error
			for _, check := range checks {
				failures = append(failures, check(m))
			}
			problem := cmp.Or(failures...)
			if problem == nil {
				found = m
				return nil
			}
			problems = append(problems, fmt.Errorf("%s: %w", m.Name, problem))
		}
		return errors.Join(problems...)
	})
	return found
}

func hasServer(m clusterv1.Machine) error {
	if m.Spec.ProviderID == "" {
		return fmt.Errorf("no server: %s", conditions.GetReason(&m, clusterv1.InfrastructureReadyCondition))
	}
	return nil
}

// says is a check of what a Machine mirrors from its HCloudMachine.
func says(reason string, words ...string) func(clusterv1.Machine) error {
	return func(m clusterv1.Machine) error {
		has, message := conditions.GetReason(&m, clusterv1.InfrastructureReadyCondition), conditions.GetMessage(&m, clusterv1.InfrastructureReadyCondition)
		if has != reason || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(message, word) }) {
			return fmt.Errorf("%s %s", has, message)
		}
		return nil
	}
}

func (c *cluster) awaitEvent(t *testing.T, reason, word string) {
	t.Helper()
	await(t, "the event "+reason, correctionTakes, func(ctx context.Context) error {
		var events corev1.EventList
		if err := env.Client.List(ctx, &events, client.InNamespace(c.Namespace), client.MatchingFields{"reason": reason}); err != nil {
			return err
		}
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, word) }) {
			return fmt.Errorf("none says %q", word)
		}
		return nil
	})
}

// restartsRequested counts the requests that would boot a server again.
func restartsRequested(t *testing.T) (total int) {
	t.Helper()
	for _, action := range []string{"poweron", "reboot", "reset"} {
		counts, err := env.Sim().Counts(t.Context(), hetznersim.Filter{Route: "POST /servers/{id}/actions/" + action})
		require.NoError(t, err)
		total += counts.Total()
	}
	return total
}
