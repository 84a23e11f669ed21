package templates_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// node is a scratch root for the scripts. Its PATH holds harmless tools, and stubs in place of every program that
// would change or ask the real machine.
type node struct {
	t    *testing.T
	root string
	bin  string

	mu        sync.Mutex
	downloads map[string][]byte
	requests  []string
}

func newNode(t *testing.T) *node {
	t.Helper()
	n := &node{t: t, root: t.TempDir(), bin: t.TempDir(), downloads: map[string][]byte{}}
	for _, tool := range strings.Fields("awk cat curl grep gzip head install mkdir mktemp rm sed seq sha256sum tar") {
		program, err := exec.LookPath(tool)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(program, filepath.Join(n.bin, tool)))
	}
	for _, name := range strings.Fields("apt-get containerd ip iptables nft runc sleep sysctl") {
		n.stub(name, "")
	}
	n.stub("uname", "echo x86_64")
	n.stub("systemctl", `[ "$1" != cat ] || [ -e "$ROOT/usr/lib/systemd/system/$2" ] || [ -e "$ROOT/etc/systemd/system/$2" ]`)

	server := httptest.NewServer(http.HandlerFunc(n.serve))
	t.Cleanup(server.Close)
	n.write("/etc/werft/settings.env", fmt.Sprintf(`NETWORK_CIDR='10.0.0.0/16'
POD_CIDR='10.0.128.0/17'
KUBERNETES_DOWNLOAD_URL='%[1]s'
CNI_PLUGINS_DOWNLOAD_URL='%[1]s/cni'
CNI_PLUGINS_VERSION='v1.8.0'
`, server.URL))
	n.want("v1.34.3", "v1.34.3")
	return n
}

func (n *node) serve(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !strings.HasSuffix(r.URL.Path, ".sha256") {
		n.requests = append(n.requests, r.URL.Path)
	}
	content, found := n.downloads[r.URL.Path]
	if !found {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write(content)
}

func (n *node) publish(urlPath string, content []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.downloads[urlPath] = content
}

func (n *node) downloaded() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.requests)
}

// release publishes Kubernetes and the CNI plugins, with checksum files in the two forms that their makers use.
func (n *node) release(version, arch string) {
	for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
		file, content := fmt.Sprintf("/release/%s/bin/linux/%s/%s", version, arch, name), []byte(kubernetesProgram(version))
		n.publish(file, content)
		n.publish(file+".sha256", fmt.Appendf(nil, "%x", sha256.Sum256(content)))
	}

	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressor)
	require.NoError(n.t, writer.WriteHeader(&tar.Header{Name: "./ptp", Mode: 0o755}))
	require.NoError(n.t, writer.Close())
	require.NoError(n.t, compressor.Close())
	file := "/cni/v1.8.0/cni-plugins-linux-" + arch + "-v1.8.0.tgz"
	n.publish(file, archive.Bytes())
	n.publish(file+".sha256", fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive.Bytes()), path.Base(file)))
}

// kubernetesProgram answers what the scripts ask of kubeadm, the kubelet and kubectl.
func kubernetesProgram(version string) string {
	return "#!/bin/sh\nif [ \"$1\" = config ]; then echo registry.k8s.io/etcd:3; echo registry.k8s.io/pause:3.10.1; else echo Kubernetes " +
		version + "; fi\n"
}

func (n *node) want(kubeadm, kubelet string) {
	n.write("/etc/werft/versions.env", fmt.Sprintf("KUBEADM_VERSION='%s'\nKUBELET_VERSION='%s'\n", kubeadm, kubelet))
}

// stub puts a program on the PATH that records its call and then runs body.
func (n *node) stub(name, body string) {
	script := fmt.Sprintf("#!/bin/sh\necho %s \"$@\" >>\"$ROOT/calls\"\n%s\n", name, body)
	n.uninstall(name) // it may be a link to the real program, which a write would follow
	require.NoError(n.t, os.WriteFile(filepath.Join(n.bin, name), []byte(script), 0o755))
}

func (n *node) uninstall(name string) {
	require.NoError(n.t, os.RemoveAll(filepath.Join(n.bin, name)))
}

func (n *node) write(file, content string) {
	require.NoError(n.t, os.MkdirAll(filepath.Dir(n.root+file), 0o755))
	require.NoError(n.t, os.WriteFile(n.root+file, []byte(content), 0o755))
}

func (n *node) read(file string) string {
	content, err := os.ReadFile(n.root + file)
	require.NoError(n.t, err)
	return string(content)
}

func (n *node) run(script string) (output string, err error) {
	cmd := exec.CommandContext(n.t.Context(), "bash", filepath.Join("scripts", script), n.root)
	cmd.Env = []string{
		"PATH=" + n.root + "/usr/local/bin:" + n.root + "/usr/bin:" + n.bin,
		"ROOT=" + n.root,
		"TMPDIR=" + n.root,
		"HOME=" + n.root,
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (n *node) mustRun(script string) {
	n.t.Helper()
	output, err := n.run(script)
	require.NoError(n.t, err, output)
}

func (n *node) mustFail(script, message string) {
	n.t.Helper()
	output, err := n.run(script)
	require.Error(n.t, err, output)
	require.Contains(n.t, output, message)
}
