package server

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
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
	from, fromKnown := minor(last)
	to, toKnown := minor(next)
	return !fromKnown || !toKnown || to == from || to == from+1
}

func minor(version string) (int, bool) {
	_, rest, _ := strings.Cut(version, ".")
	digits, _, _ := strings.Cut(rest, ".")
	number, err := strconv.Atoi(digits)
	return number, err == nil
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
