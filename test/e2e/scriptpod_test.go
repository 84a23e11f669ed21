//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/test/lab"
)

// scriptPod runs a script once on a Machine. What that prints becomes the pod's termination message.
func scriptPod(name string, m clusterv1.Machine, script string) *corev1.Pod {
	script = "exec >/dev/termination-log 2>&1\n" + script + "\nexit 0"
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: name + "-"},
		Spec: corev1.PodSpec{
			NodeName: m.Status.NodeRef.Name, RestartPolicy: corev1.RestartPolicyNever,
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			// Root with the runtime's default capabilities is the most that a pod gets without asking.
			Containers: []corev1.Container{{Name: "script", Image: lab.BusyboxImage, Command: []string{"sh", "-c", script}}},
		},
	}
}

// runPods runs pods of scriptPod side by side, and returns what each has printed.
func (c *cluster) runPods(t *testing.T, pods ...*corev1.Pod) (outputs []string) {
	t.Helper()
	workload := c.workload(t)
	for _, pod := range pods {
		require.NoError(t, workload.Client.Create(t.Context(), pod))
	}
	for _, pod := range pods {
		await(t, "answer from "+pod.Name, patience, func(ctx context.Context) error {
			if err := workload.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
				return err
			}
			switch pod.Status.Phase {
			case corev1.PodSucceeded:
				return nil
			case corev1.PodFailed:
				return fmt.Errorf("%w: the pod has failed: %+v", errHopeless, pod.Status)
			}
			return fmt.Errorf("the pod is %s", pod.Status.Phase)
		})
		outputs = append(outputs, strings.TrimSpace(pod.Status.ContainerStatuses[0].State.Terminated.Message))
		assert.NoError(t, workload.Client.Delete(t.Context(), pod))
	}
	return outputs
}
