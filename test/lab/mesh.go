package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/hack/ociimage"
	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/lab/internal/layout"
)

const (
	meshProvider = "werft-mesh"
	// demoMeshPort is the node port of the demo's Headscale.
	demoMeshPort = 30443
)

// EnsureMeshDemo creates the clusters east and west, joined by a mesh, unless they exist, and waits until all
// their nodes are connected. The lab must have been started with Options.Mesh.
func (l *Lab) EnsureMeshDemo(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, handOver(l.dir)) }()
	if err := l.CreateMesh(ctx, demo.Namespace, demoMeshPort); err != nil {
		return err
	}
	for _, c := range []struct{ name, pods string }{{"east", "10.1.0.0/16"}, {"west", "10.2.0.0/16"}} {
		key := client.ObjectKey{Namespace: demo.Namespace, Name: c.name}
		if err := l.ensureCluster(ctx, key, map[string]string{"POD_CIDR": c.pods}, "--flavor=mesh", "--worker-machine-count=1"); err != nil {
			return err
		}
	}
	l.step("Waiting for all nodes to join the mesh")
	// Ready alone could be left from before the last node came.
	for _, until := range []string{"jsonpath={.status.nodesOnline}=2", "condition=Ready"} {
		if _, err := l.Kubectl(ctx, nil, "wait", "clustermeshmember/east", "clustermeshmember/west", "--for="+until, "--timeout="+demoTimeout.String()); err != nil {
			return fmt.Errorf("the mesh is not ready; look with `source .lab/env; kubectl describe headscales,clustermeshes`: %w", err)
		}
	}
	return nil
}

// CreateMesh applies exp/examples/mesh.yaml to a namespace, with what it needs: an image, a certificate and a volume.
// Nodes reach its Headscale on the management node, at port and, for STUN, the one after. It does not wait.
func (l *Lab) CreateMesh(ctx context.Context, namespace string, port int) error {
	l.step("Creating a Headscale and a ClusterMesh")
	if err := l.offerHeadscale(ctx); err != nil {
		return err
	}
	if err := l.prepareHeadscale(ctx, namespace); err != nil {
		return err
	}
	manifest, err := l.MeshManifest(ctx, port)
	if err != nil {
		return err
	}
	_, err = l.Kubectl(ctx, manifest, "apply", "--namespace", namespace, "--filename=-")
	return err
}

// MeshManifest returns what CreateMesh applies.
func (l *Lab) MeshManifest(ctx context.Context, port int) ([]byte, error) {
	version, err := toolchain.Version(toolchain.Headscale)
	if err != nil {
		return nil, err
	}
	return l.Clusterctl(ctx, map[string]string{
		"HEADSCALE_URL":          "https://" + net.JoinHostPort(layout.ManagementAddress, strconv.Itoa(port)),
		"HEADSCALE_VERSION":      version,
		"HEADSCALE_SERVICE_TYPE": string(corev1.ServiceTypeNodePort),
		"HEADSCALE_STUN_PORT":    strconv.Itoa(port + 1),
	}, "generate", "yaml", "--from", filepath.Join(l.source, "exp/examples/mesh.yaml"))
}

// HeadscaleDir is the folder on the management node that holds the data of CreateMesh's Headscale.
func HeadscaleDir(namespace string) string { return "/var/lib/headscale-" + namespace }

// offerHeadscale assembles Headscale's image, which like the official one holds the program alone.
func (l *Lab) offerHeadscale(ctx context.Context) error {
	version, err := toolchain.Version(toolchain.Headscale)
	if err != nil {
		return err
	}
	program, err := toolchain.Path(ctx, toolchain.Headscale)
	if err != nil {
		return err
	}
	const inImage = "/ko-app/headscale"
	image, err := ociimage.Build(ociimage.Spec{Files: []ociimage.File{ociimage.FromDisk(inImage, program)}, Entrypoint: []string{inImage}})
	if err != nil {
		return err
	}
	return l.LoadImage(ctx, "docker.io/headscale/headscale:"+version, image)
}

// prepareHeadscale does the work of an issuer and of a storage class.
func (l *Lab) prepareHeadscale(ctx context.Context, namespace string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(layout.ManagementAddress, nil, nil)
	if err != nil {
		return err
	}
	dir := HeadscaleDir(namespace)
	// The kubelet does not apply a pod's fsGroup to a host path.
	if _, err := l.Exec(ctx, ManagementNode, "install", "--directory", "--owner=65532", dir); err != nil {
		return err
	}
	for _, object := range []client.Object{
		&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "headscale-tls"},
			Type:       corev1.SecretTypeTLS,
			Data:       map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
		},
		&corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "headscale-" + namespace},
			Spec: corev1.PersistentVolumeSpec{
				Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
				AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				ClaimRef:               &corev1.ObjectReference{Namespace: namespace, Name: "headscale-data"},
				PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}},
			},
		},
	} {
		if err := l.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("preparing for Headscale: %w", err)
		}
	}
	return nil
}
