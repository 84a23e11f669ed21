//go:build bench && linux

package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/kubelet"
	"github.com/werft-capi/werft/test/hetznersim"
)

const (
	timedPods = 10
	// podInterval spreads the timed pods evenly over the ten seconds between two of a kubelet's reports.
	podInterval = 7 * time.Second
	// controlProject has the cluster without Services and volumes.
	controlProject = "control"
)

// volumeDriver is what werft-node's plugin says in the default template's location.
var volumeDriver = kubelet.Driver{Name: "csi.werft-capi.github.io", Topology: map[string]string{"csi.werft-capi.github.io/location": "nbg1"}, MaxVolumes: 16}

// storageCluster is a cluster with Kubernetes' scheduler and its controllers for volumes.
type storageCluster struct {
	*cluster
	// attached follows the VolumeAttachments.
	attached *arrivals
	claims   int
}

func TestVolumes(t *testing.T) {
	atOnce := frame.Size(t, 100)
	total := max(2*atOnce, atOnce+timedPods)
	c := &storageCluster{cluster: newDefaultCluster(t, total/int(volumeDriver.MaxVolumes)+2)}
	c.attached = watchArrivals(t, c.workload, &storagev1.VolumeAttachment{}, func(a *storagev1.VolumeAttachment) bool { return a.Status.Attached })
	// The rate limits are the programs' defaults.
	require.NoError(t, errors.Join(
		c.workload.StartComponent(t.Context(), "kube-scheduler", "--kube-api-qps=50", "--kube-api-burst=100"),
		c.workload.StartComponent(t.Context(), "kube-controller-manager", "--kube-api-qps=20", "--kube-api-burst=30",
			"--controllers=persistentvolume-binder,attachdetach,pvc-protection,pv-protection"),
	))
	workers := c.machines.names(func(m machine) bool { return !m.controlPlane })
	for _, name := range workers[1:] {
		c.registerDriver(name)
	}
	c.measureStart(workers[0])

	c.restart() // So no full read of the project is due.
	phase := c.measure()
	c.addPods(atOnce, nil)
	c.awaitQuiet()
	requests := phase.requests()
	frame.Report(t,
		figure.Number("Claims at once", atOnce),
		figure.Number("Cloud requests per claim, until it is attached", each(requests.Total(), atOnce)).Require(figure.AtMost(3)),
		refusals("attaching", requests),
	)

	c.addControlCluster()
	c.addPods(total-c.claims, nil)
	services := total / 4
	c.addServices(c.watchAddresses(), services)
	c.awaitTargets(services, len(workers))
	frame.Report(t, figure.Number("Idle Services", services), figure.Number("Idle volumes", total))
	c.measureIdleWorkload()
}

// registerDriver does for a hollow node what a kubelet does when it starts and finds the plugin.
func (c *storageCluster) registerDriver(name string) {
	c.t.Helper()
	c.editNode(name, func(node *corev1.Node) {
		maps.Copy(node.Labels, volumeDriver.Topology)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "volumes.kubernetes.io/controller-managed-attach-detach", "true")
	})
	require.NoError(c.t, c.workload.Client.Create(c.t.Context(), &storagev1.CSINode{ObjectMeta: named(name), Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{
		Name: volumeDriver.Name, NodeID: name, TopologyKeys: slices.Collect(maps.Keys(volumeDriver.Topology)),
		Allocatable: &storagev1.VolumeNodeResources{Count: &volumeDriver.MaxVolumes},
	}}}}))
}

func podName(number int) string { return fmt.Sprint("store-", number) }

// addPods creates claims of the default class and a pod for each, and returns once Hetzner has attached their volumes
// and the cluster knows it.
func (c *storageCluster) addPods(count int, nodeSelector map[string]string) {
	t := c.t
	t.Helper()
	for range count {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: podName(c.claims)}
		require.NoError(t, c.workload.Client.Create(t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}},
		}}))
		require.NoError(t, c.workload.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
			NodeSelector: nodeSelector,
			Containers:   []corev1.Container{{Name: "store", Image: "werft.invalid/store:1", VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}}},
			Volumes:      []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: meta.Name}}}},
		}}))
		c.claims++
	}
	frame.Await(t, patience, "attached volumes", c.claims, c.attached.count)
	volumes := c.project().Volumes
	require.Len(t, volumes, c.claims)
	require.False(t, slices.ContainsFunc(volumes, func(v hetznersim.Volume) bool { return v.Server == 0 }), "a volume is not attached at Hetzner")
}

// measureStart times pods with new claims, one after another, on a Node with a real kubelet.
func (c *storageCluster) measureStart(node string) {
	t := c.t
	registered := watchArrivals(t, c.workload, &storagev1.CSINode{}, func(n *storagev1.CSINode) bool { return n.Name == node && len(n.Spec.Drivers) > 0 })
	running := watchArrivals(t, c.workload, &corev1.Pod{}, func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })
	defer kubelet.Start(t, c.workload.Env, node, volumeDriver, frame.CreateLog(t, "kubelet"))()
	frame.Await(t, 2*time.Minute, "kubelets with the driver", 1, registered.count)
	c.restart() // It also gives the scheduler and the controllers time to start.

	defer c.sim.SetTiming(hetznerPace)
	var from []time.Time // Each is a claim's creation, plus the time of its actions.
	var attaches, starts []time.Duration
	for i := range timedPods {
		pace := hetznerPace
		pace.Action += time.Duration(i) * time.Second / timedPods // They end at all points between two polls.
		c.sim.SetTiming(pace)
		phase := c.measure()
		c.addPods(1, map[string]string{corev1.LabelHostname: node})
		var actions []string
		for _, request := range c.sim.Requests(hetznersim.Filter{}) {
			actions = append(actions, request.Actions...)
		}
		require.Equal(t, []string{"create_volume", "attach_volume"}, actions)
		from = append(from, phase.began.Add(2*pace.Action))
		attaches = append(attaches, c.attached.last().Sub(from[i]))
		time.Sleep(podInterval - time.Since(phase.began))
	}
	frame.Await(t, 2*time.Minute, "running pods", timedPods, running.count)
	for i := range timedPods {
		starts = append(starts, running.all()[podName(i)].Sub(from[i]))
	}
	t.Logf("attached after %v, running after %v", attaches, starts)
	slices.Sort(starts)
	frame.Report(t,
		figure.Duration("Time from a claim to its attached volume, above Hetzner's actions, longest", slices.Max(attaches)),
		figure.Duration("Time from a claim to its running pod, above Hetzner's actions, median", (starts[(timedPods-1)/2]+starts[timedPods/2])/2).Aim(figure.Below(5)),
		figure.Duration("The same, longest", slices.Max(starts)).Aim(figure.Below(5)),
	)
}

// addControlCluster applies the default template in another project, with Services and volumes turned off. It has no
// machines and no API server.
func (c *storageCluster) addControlCluster() {
	const token = "control-token"
	require.NoError(c.t, c.sim.AddProject(controlProject, token))
	c.stock(controlProject, token)
	c.create(c.generate(frame.DefaultTemplate, controlProject, controlProject, map[string]string{"VOLUMES_ENABLED": "false", "SERVICE_LOAD_BALANCERS_ENABLED": "false"})...)
	c.poll("the other project's load balancer", 1, func() int { return len(c.sim.State().Project(controlProject).LoadBalancers) })
}

// measureIdleWorkload compares the two projects' requests in an idle hour.
func (c *storageCluster) measureIdleWorkload() {
	c.restart()
	hourly := c.idleHour(hetznersim.DefaultProject, controlProject)
	with, without := hourly[hetznersim.DefaultProject], hourly[controlProject]
	frame.Report(c.t,
		figure.Number("Cloud requests per idle hour", with),
		figure.Number("Of those, more than with Services and volumes turned off", with-without).Require(figure.AtMost(80)),
	)
}
