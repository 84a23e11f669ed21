package server

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// Inputs are what a server depends on besides its spec.
type Inputs struct {
	// AgentImage holds the sidecar.
	AgentImage string
	// Certificate is the content of tls.crt, if any. Headscale reads it only when it starts.
	Certificate []byte
}

// Render returns the objects that a Headscale owns: the StatefulSet, and what must be there before it.
func Render(h *meshv1.Headscale, in Inputs) (support []client.Object, workload *appsv1.StatefulSet, err error) {
	config, err := renderConfig(h)
	if err != nil {
		return nil, nil, err
	}
	sidecar := objectMeta(h, sidecarAccount(h))
	return []client.Object{
		&corev1.ConfigMap{ObjectMeta: objectMeta(h, h.Name+"-config"), Data: map[string]string{configFile: config}},
		&corev1.ServiceAccount{ObjectMeta: sidecar},
		&rbacv1.Role{ObjectMeta: sidecar, Rules: []rbacv1.PolicyRule{{
			APIGroups:     []string{""},
			Resources:     []string{"secrets"},
			ResourceNames: []string{h.APIKeySecretName()},
			Verbs:         []string{"get", "update"},
		}}},
		&rbacv1.RoleBinding{
			ObjectMeta: sidecar,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: sidecar.Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: sidecar.Name, Namespace: h.Namespace}},
		},
		service(h),
	}, statefulSet(h, config, in), nil
}

// APIKeySecret returns the Secret for the API key, without the key.
func APIKeySecret(h *meshv1.Headscale) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: objectMeta(h, h.APIKeySecretName())}
}

// Claim returns the volume claim to create. For one of the user's, only its name counts.
func Claim(h *meshv1.Headscale) *corev1.PersistentVolumeClaim {
	storage := h.Spec.Server.Storage
	name := h.Name + "-data"
	if storage.ClaimRef != nil {
		name = storage.ClaimRef.Name
	}
	size := cmp.Or(storage.Size, new(resource.MustParse("1Gi")))
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: objectMeta(h, name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: storage.StorageClassName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *size}},
		},
	}
}

// Address returns the host in a Headscale's URL, and the port, which is also its Service's.
func Address(h *meshv1.Headscale) (host string, port int32) {
	parsed, err := url.Parse(string(h.Spec.URL))
	if err != nil {
		return "", 0 // Admission lets no such URL through.
	}
	number, _ := strconv.ParseInt(cmp.Or(parsed.Port(), "443"), 10, 32)
	return parsed.Hostname(), int32(number)
}

// CanFollow reports whether Headscale next can open the data that version last left: it migrates by one minor
// version at a time, and never back. An unknown version is left to Headscale's own check.
func CanFollow(last, next string) bool {
	from, fromErr := version.ParseGeneric(last)
	to, toErr := version.ParseGeneric(next)
	return fromErr != nil || toErr != nil || to.Minor() == from.Minor() || to.Minor() == from.Minor()+1
}

func service(h *meshv1.Headscale) *corev1.Service {
	spec := h.Spec.Server
	_, port := Address(h)
	ports := []corev1.ServicePort{{Name: "control", Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(listenPort)}}
	if *spec.DERP.Embedded && *spec.Service.ExposeSTUN {
		stun := spec.DERP.STUNPort
		ports = append(ports, corev1.ServicePort{Name: "stun", Protocol: corev1.ProtocolUDP, Port: stun, TargetPort: intstr.FromInt32(stun)})
	}
	svc := &corev1.Service{
		ObjectMeta: objectMeta(h, h.Name),
		Spec:       corev1.ServiceSpec{Type: spec.Service.Type, Selector: labels(h), Ports: ports},
	}
	svc.Annotations = spec.Service.Annotations
	if spec.Service.Type != corev1.ServiceTypeClusterIP {
		// STUN tells a node the address that its packet came from, so that must not be rewritten.
		svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
	if spec.Service.Type == corev1.ServiceTypeNodePort {
		for i := range ports {
			ports[i].NodePort = ports[i].Port
		}
	}
	return svc
}

func sidecarAccount(h *meshv1.Headscale) string {
	return h.Name + "-api-key"
}

func labels(h *meshv1.Headscale) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "headscale", meshv1.HeadscaleLabel: h.Name}
}

func objectMeta(h *meshv1.Headscale, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: h.Namespace, Name: name, Labels: labels(h)}
}

const (
	// inputsAnnotation restarts the pod when a file that Headscale has read changes.
	inputsAnnotation = "werft-capi.github.io/inputs"
	tokenDir         = "/var/run/secrets/kubernetes.io/serviceaccount"
	nonRoot          = int64(65532)
)

func statefulSet(h *meshv1.Headscale, config string, in Inputs) *appsv1.StatefulSet {
	spec := h.Spec.Server
	pod := corev1.PodSpec{
		ServiceAccountName: sidecarAccount(h),
		// Headscale faces the internet, so only the sidecar gets a token.
		AutomountServiceAccountToken: new(false),
		// A Service named headscale would set HEADSCALE_* variables, which Headscale reads as configuration.
		EnableServiceLinks: new(false),
		NodeSelector:       spec.NodeSelector,
		Tolerations:        spec.Tolerations,
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(nonRoot), RunAsGroup: new(nonRoot), FSGroup: new(nonRoot),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{headscaleContainer(h), sidecarContainer(h, in.AgentImage)},
		Volumes:    volumes(h),
	}
	for _, secret := range spec.ImagePullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: secret.Name})
	}
	inputs := fmt.Sprintf("%.8x", sha256.Sum256(append([]byte(config), in.Certificate...)))
	return &appsv1.StatefulSet{
		ObjectMeta: objectMeta(h, h.Name),
		Spec: appsv1.StatefulSetSpec{
			// Headscale keeps the state of nodes in memory, so there can be only one.
			Replicas:    new(int32(1)),
			ServiceName: h.Name,
			// With the default policy, a pod that never turns ready is not replaced by the corrected one.
			PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector:            &metav1.LabelSelector{MatchLabels: labels(h)},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels(h), Annotations: map[string]string{inputsAnnotation: inputs}},
				Spec:       pod,
			},
		},
	}
}

func headscaleContainer(h *meshv1.Headscale) corev1.Container {
	spec := h.Spec.Server
	health := &corev1.HTTPGetAction{Path: "/health", Port: intstr.FromInt32(listenPort), Scheme: corev1.URISchemeHTTP}
	mounts := []corev1.VolumeMount{
		{Name: "config", MountPath: configDir, ReadOnly: true},
		{Name: "data", MountPath: dataDir},
		{Name: "socket", MountPath: socketDir},
	}
	if spec.TLSSecretRef != nil {
		health.Scheme = corev1.URISchemeHTTPS
		mounts = append(mounts, corev1.VolumeMount{Name: "tls", MountPath: tlsDir, ReadOnly: true})
	}
	probe := corev1.ProbeHandler{HTTPGet: health}
	return corev1.Container{
		Name:         "headscale",
		Image:        spec.ImageRepository + ":" + spec.Version,
		Args:         []string{"serve", "--config", configDir + "/" + configFile},
		Resources:    spec.Resources,
		VolumeMounts: mounts,
		// Half an hour, so that no migration is cut short.
		StartupProbe:             &corev1.Probe{ProbeHandler: probe, PeriodSeconds: 2, TimeoutSeconds: 5, FailureThreshold: 900},
		ReadinessProbe:           &corev1.Probe{ProbeHandler: probe, PeriodSeconds: 5, TimeoutSeconds: 5},
		LivenessProbe:            &corev1.Probe{ProbeHandler: probe, PeriodSeconds: 20, TimeoutSeconds: 10, FailureThreshold: 6},
		SecurityContext:          confined(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func sidecarContainer(h *meshv1.Headscale, image string) corev1.Container {
	return corev1.Container{
		Name:    "api-key",
		Image:   image,
		Command: []string{"/agent"},
		Args:    []string{"api-key", "--socket=" + socketPath, "--namespace=" + h.Namespace, "--secret=" + h.APIKeySecretName()},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("16Mi"),
		}},
		VolumeMounts:             []corev1.VolumeMount{{Name: "socket", MountPath: socketDir}, {Name: "token", MountPath: tokenDir, ReadOnly: true}},
		SecurityContext:          confined(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func confined() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

func volumes(h *meshv1.Headscale) []corev1.Volume {
	configMap := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	all := []corev1.Volume{
		{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: configMap(h.Name + "-config")}}},
		{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: Claim(h).Name}}},
		{Name: "socket", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		{Name: "token", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: configMap("kube-root-ca.crt")}},
		}}}},
	}
	if ref := h.Spec.Server.TLSSecretRef; ref != nil {
		all = append(all, corev1.Volume{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: ref.Name}}})
	}
	return all
}
