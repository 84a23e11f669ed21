package rootfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/werft-capi/werft/test/hetznersim/installimage"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

func read(t *testing.T, dir, name string) string {
	content, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(content)
}

func assertExecutable(t *testing.T, dir string, names ...string) {
	for _, name := range names {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.NotZero(t, info.Mode()&0o100, name)
	}
}

func TestSettingsPointAtTheLabAlone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, WriteSettings(dir))
	assert.Contains(t, read(t, dir, "etc/resolv.conf"), "nameserver 192.0.2.1\n")
	assert.Contains(t, read(t, dir, "etc/cloud/cloud.cfg.d/99-werft-lab.cfg"), "datasource_list: [ NoCloud ]\n")
	assert.Contains(t, read(t, dir, "etc/containerd/certs.d/_default/hosts.toml"), `[host."http://192.0.2.1"]`)
	assertExecutable(t, dir, "usr/lib/werft-lab/kubeadm-config", "usr/lib/werft-lab/containerd-config", "usr/lib/werft-lab/kubelet-config", "usr/sbin/modprobe")
	for _, link := range []string{"bin", "sbin", "lib"} {
		assert.NoDirExists(t, filepath.Join(dir, link), "a folder would hide Debian's link into /usr")
	}
}

func TestRescueServesTheKeyThatItReports(t *testing.T) {
	dir := t.TempDir()
	hostKey, err := WriteRescue(dir, []sshhost.Disk{{Name: "nvme0n1"}}, []string{"first", "second"})
	require.NoError(t, err)
	signer, err := ssh.ParsePrivateKey([]byte(read(t, dir, "etc/ssh/ssh_host_ed25519_key")))
	require.NoError(t, err)
	assert.Equal(t, hostKey, string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	assert.Equal(t, "first\nsecond\n", read(t, dir, "root/.ssh/authorized_keys"))
	assert.Contains(t, read(t, dir, "etc/tmpfiles.d/disks.conf"), "L /dev/nvme0n1p1 - - - - /.machine/dev/nvme0n1p1\n")
	assertExecutable(t, dir, installimage.Dir+"/installimage", "usr/local/sbin/lsblk")
	assert.FileExists(t, filepath.Join(dir, installimage.Dir, "backend.sh"))
}
