package frame

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/werft-capi/werft/hack/toolchain"
)

// Provider is a manager with its CRDs and webhooks.
type Provider struct {
	Name string
	// folder holds the main package and config/, in the checkout or, for a tool, in Cluster API's module.
	folder string
	tool   toolchain.Tool
	// crds and webhooks are paths in folder, or empty.
	crds, webhooks string
}

const (
	crdBases         = "config/crd/bases"
	webhookManifests = "config/webhook/manifests.yaml"
)

// The providers that a scenario can run.
var (
	// ClusterAPI has no CRDs here because testenv installs them.
	ClusterAPI      = Provider{Name: "cluster-api", folder: "core", tool: toolchain.CAPICore, webhooks: webhookManifests}
	UpstreamKubeadm = Provider{Name: "kubeadm", folder: "bootstrap/kubeadm", tool: toolchain.CAPIBootstrap, crds: crdBases, webhooks: webhookManifests}
	Kubeadm         = Provider{Name: "werft-kubeadm", folder: "bootstrap", crds: crdBases, webhooks: webhookManifests}
	Hetzner         = Provider{Name: "werft-hetzner", folder: "infrastructure", crds: "config/crd", webhooks: webhookManifests}
	Mesh            = Provider{Name: "werft-mesh", folder: "exp", crds: "config/crd", webhooks: webhookManifests}
)

func (p Provider) path(tb testing.TB, name string) string {
	tb.Helper()
	if p.tool == "" {
		return filepath.Join(root(tb), p.folder, name)
	}
	module, err := toolchain.ModuleDir(tb.Context(), toolchain.ClusterAPIModule)
	require.NoError(tb, err)
	return filepath.Join(module, p.folder, name)
}

// readCRDs keeps only the stored versions, as testenv does, so that no request is converted.
func (p Provider) readCRDs(tb testing.TB) []*apiextensionsv1.CustomResourceDefinition {
	tb.Helper()
	if p.crds == "" {
		return nil
	}
	source := envtest.CRDInstallOptions{Paths: []string{p.path(tb, p.crds)}, ErrorIfPathMissing: true}
	require.NoError(tb, envtest.ReadCRDFiles(&source))
	for _, crd := range source.CRDs {
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		// Some providers leave the contract label to kustomize.
		metav1.SetMetaDataLabel(&crd.ObjectMeta, clusterv1.GroupVersion.String(), crd.Spec.Versions[0].Name)
	}
	return source.CRDs
}

// program returns the manager's binary, built as for a release.
func (p Provider) program(tb testing.TB) string {
	tb.Helper()
	if p.tool != "" {
		path, err := toolchain.Path(tb.Context(), p.tool)
		require.NoError(tb, err)
		return path
	}
	output := filepath.Join(folder(tb, "managers"), p.Name)
	// Scenarios that share a turn may ask at once. For all but the first, go finds the binary up to date.
	lock, err := os.Create(output + ".lock")
	require.NoError(tb, err)
	defer lock.Close()
	require.NoError(tb, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	build := toolchain.Build{Dir: root(tb), Package: "./" + p.folder, Output: output, OS: runtime.GOOS, Arch: runtime.GOARCH}
	require.NoError(tb, build.Run(tb.Context()))
	return output
}

// unpack copies a program in small pieces, as a container runtime does. How much of its code is resident
// depends on how its file came into the page cache, by up to 20 MiB.
func unpack(tb testing.TB, program string) string {
	tb.Helper()
	content, err := os.ReadFile(program)
	require.NoError(tb, err)
	unpacked, err := os.OpenFile(filepath.Join(tb.TempDir(), filepath.Base(program)), os.O_CREATE|os.O_WRONLY, 0o755)
	require.NoError(tb, err)
	for piece := range slices.Chunk(content, 32<<10) {
		_, err := unpacked.Write(piece)
		require.NoError(tb, err)
	}
	require.NoError(tb, unpacked.Close())
	return unpacked.Name()
}

func root(tb testing.TB) string {
	tb.Helper()
	dir, err := toolchain.Root()
	require.NoError(tb, err)
	return dir
}

// folder creates a folder under bin/bench.
func folder(tb testing.TB, name string) string {
	tb.Helper()
	dir := filepath.Join(root(tb), "bin", "bench", name)
	require.NoError(tb, os.MkdirAll(dir, 0o755))
	return dir
}
