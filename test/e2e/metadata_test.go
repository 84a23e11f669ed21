//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strconv"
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

// metadataScript asks the lab's mock for the user data, over IPv4 and over IPv6 on each interface that may lead
// there. Its termination message names each way that worked, and then gives the instance ID.
const metadataScript = `exec >/dev/termination-log
ask() { timeout 5 wget -qO /dev/null "http://$1` + lab.UserDataPath + `" && echo "user data from $1"; }
ask ` + lab.MetadataIPv4 + ` &
for link in /sys/class/net/e*; do ask "[` + lab.MetadataIPv6 + `%${link##*/}]" & done
wait
timeout 30 wget -qO- http://` + lab.MetadataIPv4 + lab.MetadataPath + `/instance-id 2>&1
exit 0`

// checkMetadataGuard shows that unprivileged pods on a Machine, in the pod network and in the host network, get
// the server's metadata but not its user data.
func (c *cluster) checkMetadataGuard(t *testing.T, m clusterv1.Machine) {
	t.Helper()
	workload, server := c.workload(t), serverOf(t, m)
	before, err := env.UserDataServed(t.Context(), server.ID)
	require.NoError(t, err)

	pods := []*corev1.Pod{metadataPod(m, false), metadataPod(m, true)}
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
		answer := strings.TrimSpace(pod.Status.ContainerStatuses[0].State.Terminated.Message)
		assert.Equal(t, strconv.FormatInt(server.ID, 10), answer, "hostNetwork: %t", pod.Spec.HostNetwork)
		assert.NoError(t, workload.Client.Delete(t.Context(), pod))
	}

	after, err := env.UserDataServed(t.Context(), server.ID)
	require.NoError(t, err)
	assert.Equal(t, before, after, "times that the mock has served the user data")
}

func metadataPod(m clusterv1.Machine, hostNetwork bool) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "metadata-"},
		Spec: corev1.PodSpec{
			NodeName: m.Status.NodeRef.Name, HostNetwork: hostNetwork, RestartPolicy: corev1.RestartPolicyNever,
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			// Root with the runtime's default capabilities is the most that a pod gets without asking.
			Containers: []corev1.Container{{Name: "ask", Image: lab.BusyboxImage, Command: []string{"sh", "-c", metadataScript}}},
		},
	}
}
