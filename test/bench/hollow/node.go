package hollow

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/test/hetznersim"
)

const (
	nodesGroup     = "system:nodes"
	nodeUserPrefix = "system:node:"
	// joinPatience is kubeadm's for discovery.
	joinPatience = 5 * time.Minute
	// heartbeat is longer than a kubelet's 10 seconds, since the workload cluster shares our cores.
	heartbeat = 2 * time.Minute
)

type node struct {
	server     hetznersim.Server
	admin      *rest.Config
	version    string
	podCIDR    netip.Prefix
	podNetwork PodNetwork
	agents     *daemonSet
}

func (n node) run(ctx context.Context) error {
	j, err := readJoin(n.server.UserData)
	if err != nil {
		return err
	}
	if err := n.register(ctx, j); err != nil {
		return fmt.Errorf("registering: %w", err)
	}
	if n.podNetwork == Routes || n.podNetwork == WireGuard {
		if err := n.becomeReady(ctx); err != nil {
			return err
		}
	}
	return n.keepAlive(ctx)
}

// credentials are the node's own, which it uses once it has registered, since the token is short-lived.
func (n node) credentials() *rest.Config {
	config := rest.CopyConfig(n.admin)
	config.Impersonate = rest.ImpersonationConfig{UserName: nodeUserPrefix + n.server.Name, Groups: []string{nodesGroup}}
	return config
}

func (n node) register(ctx context.Context, j *join) error {
	object, err := n.describe(j)
	if err != nil {
		return err
	}
	config := rest.AnonymousClientConfig(n.admin)
	config.BearerToken = j.Discovery.BootstrapToken.Token
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return err
	}
	return persist(ctx, func() error {
		_, err := core.Nodes().Create(ctx, object, metav1.CreateOptions{})
		return err
	})
}

// persist repeats a write until it succeeds, as a node's programs do. A busy API server lets some time out, and may have
// carried those out all the same.
func persist(ctx context.Context, write func() error) error {
	var refusal error
	err := wait.PollUntilContextTimeout(ctx, 5*time.Second, joinPatience, true, func(context.Context) (bool, error) {
		refusal = client.IgnoreAlreadyExists(write())
		return refusal == nil, nil
	})
	return errors.Join(err, refusal)
}

func (n node) describe(j *join) (*corev1.Node, error) {
	own, err := j.labels()
	if err != nil {
		return nil, fmt.Errorf("reading --node-labels: %w", err)
	}
	ready := corev1.ConditionFalse
	if n.podNetwork == Running {
		ready = corev1.ConditionTrue
	}
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   n.server.Name,
			Labels: labels.Merge(own, labels.Set{corev1.LabelHostname: n.server.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}),
		},
		Spec:   corev1.NodeSpec{Taints: j.taints()},
		Status: Status(n.version, ready),
	}
	if j.ControlPlane != nil {
		object.Labels[corev1.LabelNodeExcludeBalancers] = "" // kubeadm sets it.
	}
	if n.podCIDR.IsValid() {
		object.Spec.PodCIDR, object.Spec.PodCIDRs = n.podCIDR.String(), []string{n.podCIDR.String()}
	}
	return object, nil
}

// Status is that with which a Node registers.
func Status(version string, ready corev1.ConditionStatus) corev1.NodeStatus {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("4Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
	now := metav1.Now()
	condition := func(kind corev1.NodeConditionType, status corev1.ConditionStatus) corev1.NodeCondition {
		return corev1.NodeCondition{Type: kind, Status: status, Reason: "Hollow", LastHeartbeatTime: now, LastTransitionTime: now}
	}
	return corev1.NodeStatus{
		Capacity: capacity, Allocatable: capacity,
		NodeInfo: corev1.NodeSystemInfo{KubeletVersion: version, OperatingSystem: "linux", Architecture: "amd64"},
		Conditions: []corev1.NodeCondition{
			condition(corev1.NodeMemoryPressure, corev1.ConditionFalse), condition(corev1.NodeDiskPressure, corev1.ConditionFalse),
			condition(corev1.NodePIDPressure, corev1.ConditionFalse), condition(corev1.NodeReady, ready),
		},
	}
}

func (n node) keepAlive(ctx context.Context) error {
	coordination, err := coordinationclient.NewForConfig(n.credentials())
	if err != nil {
		return err
	}
	leases := coordination.Leases(corev1.NamespaceNodeLease)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: n.server.Name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &n.server.Name, LeaseDurationSeconds: new(int32(4 * heartbeat / time.Second)), RenewTime: new(metav1.NowMicro()),
		},
	}
	err = persist(ctx, func() error {
		_, err := leases.Create(ctx, lease, metav1.CreateOptions{})
		return err
	})
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(heartbeat):
		}
		// An update would conflict if a scenario has run a real kubelet for the Node.
		renewal := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
		err = persist(ctx, func() error {
			_, err := leases.Patch(ctx, n.server.Name, types.MergePatchType, renewal, metav1.PatchOptions{})
			return err
		})
	}
	return fmt.Errorf("keeping the lease: %w", err)
}
