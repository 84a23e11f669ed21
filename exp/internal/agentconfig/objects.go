package agentconfig

import (
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const tunDevice = "/dev/net/tun"

// NamespaceObject returns the namespace of the guards and the agents.
func NamespaceObject() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}}}
}

// Objects returns all that a member needs to run the agent, besides the namespace, in the order of creation.
func Objects(config Config, image string, port int32) ([]client.Object, error) {
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	namespaced, global := metav1.ObjectMeta{Namespace: Namespace, Name: Name}, metav1.ObjectMeta{Name: Name}
	account := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: Name}}
	read := []string{"get", "list", "watch"}
	return []client.Object{
		&corev1.ServiceAccount{ObjectMeta: namespaced},
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: read}}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, Subjects: account, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: Name}},
		&rbacv1.Role{ObjectMeta: namespaced, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{Name}, Verbs: read},
		}},
		&rbacv1.RoleBinding{ObjectMeta: namespaced, Subjects: account, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: Name}},
		&corev1.Secret{ObjectMeta: namespaced, Data: map[string][]byte{SecretField: encoded}},
		daemonSet(namespaced, image, port),
	}, nil
}

// PodLabels select the pods of the DaemonSet with this name.
func PodLabels(name string) map[string]string {
	return map[string]string{"app.kubernetes.io/name": name}
}

func daemonSet(meta metav1.ObjectMeta, image string, port int32) *appsv1.DaemonSet {
	labels := PodLabels(Name)
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	return &appsv1.DaemonSet{
		ObjectMeta: meta,
		Spec: appsv1.DaemonSetSpec{
			// One node's endpoints are back in the other members before those of the next are taken out.
			MinReadySeconds: 5,
			Selector:        &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{
					ServiceAccountName: Name,
					HostNetwork:        true,
					DNSPolicy:          corev1.DNSDefault,
					PriorityClassName:  "system-node-critical",
					NodeSelector:       map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
					Tolerations:        []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
					Containers:         []corev1.Container{container(image, port)},
					Volumes: []corev1.Volume{
						// The state outlives a restart and a reboot, and leaves nothing behind on a node that leaves.
						{Name: "state", VolumeSource: scratch},
						{Name: "socket", VolumeSource: scratch},
						{Name: "tun", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: tunDevice, Type: new(corev1.HostPathCharDev)}}},
					},
				},
			},
		},
	}
}

func container(image string, port int32) corev1.Container {
	return corev1.Container{
		Name:    "agent",
		Image:   image,
		Command: []string{"/agent"},
		Args:    []string{"node", "--node-name=$(NODE_NAME)", fmt.Sprintf("--port=%d", port)},
		Env:     []corev1.EnvVar{{Name: "NODE_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Host: HealthHost, Port: intstr.FromInt32(HealthPort), Path: "/readyz"}},
			PeriodSeconds: 2, TimeoutSeconds: 5,
		},
		// The other members stop using this node's endpoints when the pod is deleted. The tunnel stays up until they have.
		Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 10}}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                new(int64(0)),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_ADMIN", "NET_RAW"}},
		},
		VolumeMounts: []corev1.VolumeMount{
			{Name: "state", MountPath: StateDir}, {Name: "socket", MountPath: SocketDir}, {Name: "tun", MountPath: tunDevice},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}
