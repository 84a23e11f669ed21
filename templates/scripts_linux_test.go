package templates_test

import (
	"encoding/json"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	containerdConfig = "/etc/containerd/config.toml"
	kubeletUnit      = "/etc/systemd/system/kubelet.service"
)

func TestInstallOnAStockImage(t *testing.T) {
	for machine, arch := range map[string]string{"x86_64": "amd64", "aarch64": "arm64"} {
		t.Run(machine, func(t *testing.T) {
			n := newNode(t)
			n.stub("uname", "echo "+machine)
			n.uninstall("containerd")
			n.uninstall("nft")
			n.release("v1.34.3", arch)

			n.mustRun("install.sh")

			assert.Contains(t, n.read("/calls"), " install containerd nftables\n")
			for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
				assert.Equal(t, kubernetesProgram("v1.34.3"), n.read("/usr/local/bin/"+name))
			}
			assert.FileExists(t, n.root+"/opt/cni/bin/ptp")
			assert.Contains(t, n.read(containerdConfig), `sandbox_image = "registry.k8s.io/pause:3.10.1"`)
			assert.Contains(t, n.read(kubeletUnit), "$KUBELET_KUBEADM_ARGS")
			assert.Contains(t, n.read("/calls"), "systemctl enable --quiet containerd.service kubelet.service\n")
		})
	}
}

func TestInstallKeepsWhatTheImageHas(t *testing.T) {
	for name, binDir := range map[string]string{"containerd 1": `bin_dir = "/usr/lib/cni"`, "containerd 2": `bin_dirs = ['/usr/lib/cni']`} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
				n.write("/usr/bin/"+name, kubernetesProgram("v1.34.3"))
			}
			config := "  bin_dir = ''\n  " + binDir + "\n  SystemdCgroup = true\n"
			n.write(containerdConfig, config)
			n.write("/usr/lib/cni/ptp", "")
			n.write("/usr/lib/systemd/system/kubelet.service", "")

			n.mustRun("install.sh")

			assert.Empty(t, n.downloaded())
			assert.NotContains(t, n.read("/calls"), "apt-get")
			assert.Equal(t, config, n.read(containerdConfig))
			assert.NoFileExists(t, n.root+kubeletUnit)
		})
	}
}

func TestInstallSetsAPackagesContainerdDefaultsAside(t *testing.T) {
	n := newNode(t)
	n.release("v1.34.3", "amd64")
	const packaged = "disabled_plugins = [\"cri\"]\n# SystemdCgroup = true\n"
	n.write(containerdConfig, packaged)

	n.mustRun("install.sh")

	assert.NotContains(t, n.read(containerdConfig), "disabled_plugins")
	assert.Equal(t, packaged, n.read(containerdConfig+".orig"))
	assert.Contains(t, n.read("/calls"), "systemctl restart containerd.service\n")
}

func TestInstallReplacesOnlyBinariesOfAnotherVersion(t *testing.T) {
	n := newNode(t)
	n.want("v1.34.3", "v1.33.1")
	n.release("v1.33.1", "amd64")
	n.write("/opt/cni/bin/ptp", "")
	n.write("/usr/bin/kubeadm", kubernetesProgram("v1.34.3"))
	n.write("/usr/bin/kubelet", kubernetesProgram("v1.33.10"))
	n.write("/usr/local/bin/kubectl", kubernetesProgram("v1.34.3"))

	n.mustRun("install.sh")

	assert.Equal(t, []string{"/release/v1.33.1/bin/linux/amd64/kubelet", "/release/v1.33.1/bin/linux/amd64/kubectl"}, n.downloaded())
	assert.Equal(t, kubernetesProgram("v1.33.1"), n.read("/usr/bin/kubelet"), "the image's unit runs this path")
	assert.Equal(t, kubernetesProgram("v1.33.1"), n.read("/usr/local/bin/kubectl"))
}

func TestInstallStopsAtABadDownload(t *testing.T) {
	const kubelet, plugins = "/release/v1.34.3/bin/linux/amd64/kubelet", "/cni/v1.8.0/cni-plugins-linux-amd64-v1.8.0.tgz"
	for name, c := range map[string]struct{ file, content, notInstalled string }{
		"changed binary":  {kubelet, "other", "/usr/local/bin/kubelet"},
		"empty checksum":  {kubelet + ".sha256", "", "/usr/local/bin/kubelet"},
		"changed archive": {plugins, "other", "/opt/cni/bin/ptp"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.release("v1.34.3", "amd64")
			n.publish(c.file, []byte(c.content))

			n.mustFail("install.sh", strings.TrimSuffix(c.file, ".sha256")+" does not match its SHA-256 checksum")

			assert.NoFileExists(t, n.root+c.notInstalled)
			assert.NotContains(t, n.read("/calls"), "systemctl enable")
		})
	}
}

func TestInstallSaysWhatItCannotGet(t *testing.T) {
	t.Run("version", func(t *testing.T) {
		newNode(t).mustFail("install.sh", "/release/v1.34.3/bin/linux/amd64/kubeadm.sha256")
	})
	t.Run("architecture", func(t *testing.T) {
		n := newNode(t)
		n.stub("uname", "echo riscv64")
		n.mustFail("install.sh", "architecture riscv64")
	})
	t.Run("package", func(t *testing.T) {
		n := newNode(t)
		n.uninstall("runc")
		n.stub("apt-get", "exit 100")
		n.mustFail("install.sh", "cannot install the packages runc")
	})
}

// lateAnswer is a stub's body that prints nothing until the script has slept once.
func lateAnswer(line string) string {
	return `if grep -q ^sleep "$ROOT/calls"; then echo '` + line + `'; fi`
}

func TestNodeAddressWaitsForThePrivateInterface(t *testing.T) {
	n := newNode(t)
	n.stub("ip", lateAnswer(`3: enp7s0    inet 10.0.0.3/32 brd 10.0.0.3 scope global dynamic enp7s0\       valid_lft 86000sec`))
	n.write("/run/kubeadm/kubeadm.yaml", "advertiseAddress: WERFT_NODE_ADDRESS\nvalue: WERFT_NODE_ADDRESS\n")

	n.mustRun("node-address.sh")

	assert.Equal(t, "advertiseAddress: 10.0.0.3\nvalue: 10.0.0.3\n", n.read("/run/kubeadm/kubeadm.yaml"))
}

func TestNodeAddressGivesUp(t *testing.T) {
	n := newNode(t)
	n.stub("seq", "echo 1 2")
	n.mustFail("node-address.sh", "no interface got an address in 10.0.0.0/16")
}

func TestDefaultRouteLeadsToTheNetworksGateway(t *testing.T) {
	n := newNode(t)
	n.stub("ip", lateAnswer("10.0.0.0/16 via 10.0.0.1 dev ens10 proto dhcp src 10.0.0.3 metric 1002 mtu 1450"))

	n.mustRun("default-route.sh")

	assert.Contains(t, n.read("/calls"), "ip -4 route replace default via 10.0.0.1 dev ens10\n")
}

func TestPodNetworkEditsAnyContainerdConfiguration(t *testing.T) {
	const (
		table1  = "[plugins.\"io.containerd.grpc.v1.cri\".cni]\n"
		table2  = "[plugins.\"io.containerd.cri.v1.runtime\".cni]\n"
		setting = "conf_template = \"/etc/werft/cni.template\"\n"
	)
	for name, c := range map[string]struct{ before, after string }{
		"with the table":    {table1 + "bin_dir = \"/x\"\n", table1 + setting + "bin_dir = \"/x\"\n"},
		"with the setting":  {"  " + table2 + "  conf_template = ''\n", "  " + table2 + setting},
		"version 2 without": {"version = 2\n", "version = 2\n\n" + table1 + setting},
		"version 3 without": {"version = 3\n", "version = 3\n\n" + table2 + setting},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.write(containerdConfig, c.before)
			for range 2 {
				n.mustRun("pod-network.sh")
				assert.Equal(t, c.after, n.read(containerdConfig))
			}
		})
	}
}

func TestPodNetworkTemplateRendersAsContainerdWould(t *testing.T) {
	n := newNode(t)
	n.write(containerdConfig, "version = 2\n")
	n.mustRun("pod-network.sh")

	parsed, err := template.New("cni").Parse(n.read("/etc/werft/cni.template"))
	require.NoError(t, err)
	var config strings.Builder
	require.NoError(t, parsed.Execute(&config, struct{ PodCIDR string }{"10.0.129.0/24"}))

	assert.True(t, json.Valid([]byte(config.String())), config.String())
	assert.Contains(t, config.String(), `"subnet": "10.0.129.0/24"`)
}
