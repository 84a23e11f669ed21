package hollow

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// agentName is that of werft-node's DaemonSet and of its namespace.
const agentName = "werft-node"

// daemonSet plays the DaemonSet controller and the kubelets for werft-node's pods, which werft-hetzner keeps in its cache.
type daemonSet struct {
	client client.Client

	mu sync.Mutex
	// object is nil until the first node has asked for it.
	object *appsv1.DaemonSet
}

// run gives a Node a pod that is ready.
func (d *daemonSet) run(ctx context.Context, nodeName string) error {
	owner, err := d.await(ctx)
	if err != nil {
		return err
	}
	template := owner.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName, pod.Spec.NodeName = owner.Namespace, owner.Name+"-", nodeName
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	if err := d.client.Create(ctx, pod); err != nil {
		return err
	}
	now := metav1.Now()
	pod.Status.Phase = corev1.PodRunning
	for _, kind := range []corev1.PodConditionType{corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	return d.client.Status().Update(ctx, pod)
}

// await returns the DaemonSet once werft-hetzner has created it. Its status then counts one ready pod for good, since
// werft-hetzner only asks whether there is any.
func (d *daemonSet) await(ctx context.Context) (*appsv1.DaemonSet, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.object != nil {
		return d.object, nil
	}
	object := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: agentName, Name: agentName}}
	ready := client.RawPatch(types.MergePatchType, []byte(`{"status":{"numberReady":1}}`))
	err := wait.PollUntilContextTimeout(ctx, time.Second, joinPatience, true, func(ctx context.Context) (bool, error) {
		err := d.client.Status().Patch(ctx, object, ready)
		return err == nil, client.IgnoreNotFound(err)
	})
	if err != nil {
		return nil, err
	}
	d.object = object
	return object, nil
}
