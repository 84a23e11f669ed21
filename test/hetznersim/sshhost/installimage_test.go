package sshhost_test

import (
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

const (
	stockImage  = "IMAGE /root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst\n"
	firstDrive  = "DRIVE1 /dev/nvme0n1\n"
	bothDrives  = firstDrive + "DRIVE2 /dev/nvme1n1\n"
	named       = "HOSTNAME node\n"
	oneRoot     = "PART / ext4 all\n"
	plainConfig = firstDrive + named + oneRoot + stockImage
	install     = "echo x | TERM=xterm /root/.oldroot/nfs/install/installimage -a -c /root/config -x /root/post"
	seed        = `#!/bin/bash
mkdir -p /var/lib/cloud/seed/nocloud /etc/cloud/cloud.cfg.d
echo '#cloud-config' >/var/lib/cloud/seed/nocloud/user-data
printf 'instance-id: i-1\nlocal-hostname: seeded\n' >/var/lib/cloud/seed/nocloud/meta-data
cat /etc/ssh/*.pub
`
)

func (r *rig) install(config, postInstall string) (string, error) {
	r.put("/root/config", config)
	r.put("/root/post", postInstall)
	return r.try(install, "")
}

func (r *rig) reboot() {
	r.t.Helper()
	before := r.boots()
	_, _ = r.try("reboot", "") // The connection may go first.
	require.Eventually(r.t, func() bool { return r.boots() > before }, patience, tick)
}

func TestInstallAndFirstBoot(t *testing.T) {
	t.Parallel()
	for keepKeys, extra := range map[bool]string{false: "", true: "echo 'ssh_deletekeys: false' >/etc/cloud/cloud.cfg.d/keys.cfg\n"} {
		t.Run(fmt.Sprint("keeping host keys ", keepKeys), func(t *testing.T) {
			t.Parallel()
			r := inRescue(t, sshhost.Hardware{})
			untouched := r.DiskDigest(1)
			out, err := r.install(bothDrives+"SWRAID 0\n"+named+oneRoot+stockImage, seed+extra)
			require.NoError(t, err, out)
			assert.Contains(t, out, "INSTALLATION COMPLETE")
			assert.Equal(t, "node", r.run("hostname"), "the rescue system's name changes too")
			assert.Equal(t, 1, r.Installs())
			assert.Equal(t, untouched, r.DiskDigest(1))

			r.reboot()
			assert.Equal(t, "seeded status: done", r.run("test ! -e /root/.oldroot && echo $(hostname) $(cloud-init status)"))
			assert.Equal(t, keepKeys, strings.Contains(out, r.hostKey))
			r.SetCloudInitStatus("error")
			assert.Equal(t, 1, r.status("cloud-init status"))

			hostKey := r.hostKey
			r.run("kubeadm reset --force")
			r.reboot()
			r.run("true")
			assert.Equal(t, hostKey, r.hostKey)
			_, err = r.ReadFile("/etc/kubernetes/kubelet.conf")
			require.ErrorIs(t, err, fs.ErrNotExist, "cloud-init runs once")
		})
	}
}

func TestInstalledSystemUsesItsSSHPort(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{})
	out, err := r.install(plainConfig, "#!/bin/sh\necho 'Port 2222' >>/etc/ssh/sshd_config\n")
	require.NoError(t, err, out)
	r.reboot()
	_, err = r.dial("22")
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	conn, err := r.dial("2222")
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}

func TestOldSystemOnAnotherDiskBootsInstead(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{Disks: []sshhost.Disk{{System: true}, {}}})
	out, err := r.install("DRIVE1 /dev/nvme1n1\n"+named+oneRoot+stockImage, "")
	require.NoError(t, err, out)
	r.reboot()
	_, err = r.try("true", "")
	require.ErrorContains(t, err, "unable to authenticate")
}

func TestInstallimageTraps(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{})

	out, err := r.install(plainConfig, "#!/bin/sh\nexit 1\n")
	require.NoError(t, err, "a failed post-install script is no failure")
	assert.Contains(t, out, "INSTALLATION COMPLETE")

	_, err = r.install(firstDrive+"HOSTNAME a$(>/root/evaluated)\n"+oneRoot+stockImage, "")
	require.NoError(t, err)
	assert.Equal(t, 0, r.status("test -e /root/evaluated"), "values reach eval")

	_, err = r.install(bothDrives+"SWRAIDLEVEL 1\nSWRAID 0\n"+named+oneRoot+stockImage, "")
	require.NoError(t, err)
	assert.True(t, r.DiskHasSystem(1), "a level above SWRAID is taken for it")

	r.fleet.Serve("https://images.example/Ubuntu-2404-amd64-a.tar.gz", sshhost.Download{Body: sshhost.Image(), Untrusted: true})
	out, err = r.install(firstDrive+named+oneRoot+"IMAGE https://images.example/Ubuntu-2404-amd64-a.tar.gz\n", "")
	require.NoError(t, err, "downloads skip TLS checks: %s", out)

	r.fleet.Serve("https://images.example/research-1-amd64-a.tar.gz", sshhost.Download{Body: sshhost.Image()})
	out, err = r.install(firstDrive+named+oneRoot+"IMAGE https://images.example/research-1-amd64-a.tar.gz\n", "")
	require.Error(t, err, "the name matches arch")
	assert.Contains(t, out, "An error occured") //nolint:misspell // The installer's spelling.

	r.Break(sshhost.ExtractImage)
	_, err = r.install(plainConfig, "")
	require.Error(t, err)
	assert.False(t, r.DiskHasSystem(0))

	assert.Equal(t, 1, r.status(strings.Replace(install, "TERM=xterm", "", 1)))
	assert.Equal(t, 127, r.status("installimage"))
	r.put("/root/config", plainConfig+"# PASSWD\n")
	r.run(`setsid bash -c '` + install + `' </dev/null >out 2>&1 & until grep -qs password out; do sleep 0.02; done`)
}

func TestInstallimageAcceptsLayouts(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{UEFI: true})
	const esp = "PART /boot/efi esp 256M\n"
	for name, layout := range map[string]string{
		"RAID 0": bothDrives + "SWRAID 1\nSWRAIDLEVEL 0\n" + esp + "PART /boot ext3 1G\nPART / xfs 900G\n",
		"LVM":    firstDrive + esp + "PART /boot ext4 1024M\nPART lvm vg0 all\nLV vg0 swap swap swap 4G\nLV vg0 root / ext4 all\n",
		"btrfs":  firstDrive + esp + "PART btrfs.1 btrfs all\nSUBVOL btrfs.1 @ /\nSUBVOL btrfs.1 @home /home\n",
	} {
		r.put("/root/config", layout+named+stockImage)
		out, err := r.try(strings.Replace(install, "TERM=xterm", "TERM=xterm timeout 60", 1)+" || ! cat debug.txt", "")
		assert.NoError(t, err, "%s: %s", name, out)
	}
}

func TestInvalidConfigIsRefused(t *testing.T) {
	t.Parallel()
	bios, uefi := inRescue(t, sshhost.Hardware{}), inRescue(t, sshhost.Hardware{UEFI: true})
	const base = firstDrive + named + stockImage
	for _, tc := range []struct {
		host         *rig
		config, want string
	}{
		{bios, firstDrive + oneRoot + stockImage, "HOSTNAME"},
		{bios, "DRIVE1 /dev/sdz\n" + named + oneRoot + stockImage, "not a drive"},
		{bios, plainConfig + "SWRAID 1\nSWRAIDLEVEL 1\n", "needs 2 drives"},
		{bios, bothDrives + plainConfig + "SWRAID 1\nSWRAIDLEVEL 0\n", "needs a /boot"},
		{bios, plainConfig + "PART /var ext4 1G\n", "Only the last"},
		{bios, base + "PART / zfs all\n", "file system"},
		{bios, base + "PART / ext4 2T\n", "partitions need"},
		{bios, base + "PART / ext4 big\n", "not a size"},
		{bios, base + "PART /var ext4 all\n", "Nothing is mounted at /"},
		{bios, base + "PART lvm vg0 10G\nLV vg0 root / ext4 11G\n", "does not fit"},
		{bios, base + "PART lvm vg0 all\nLV vg1 root / ext4 1G\n", "no PART lvm"},
		{bios, firstDrive + named + oneRoot + "IMAGE https://images.example/a-1-amd64-b.qcow2\n", "tar archive"},
		{bios, strings.Replace(plainConfig, "amd64", "arm64", 1), "-amd64-"},
		{uefi, plainConfig, "ESP missing"},
		{uefi, base + "PART /boot/efi esp 128M\n" + oneRoot, "at least 256M"},
	} {
		tc.host.put("/root/config", tc.config)
		out := tc.host.run("! " + install + " >out && grep -q Cancelled out && grep ERROR: debug.txt")
		assert.Contains(t, out, tc.want)
	}
	assert.Zero(t, bios.Installs()+uefi.Installs())
}

func TestLogicalVolumesCostEveryVolumeGroup(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{Disks: []sshhost.Disk{{}, {VolumeGroup: "data"}, {Array: "md127", VolumeGroup: "more"}}})
	const pvs = "pvs --noheadings -o pv_name,vg_uuid | wc -l"
	out, err := r.install(plainConfig, "")
	require.NoError(t, err, out)
	assert.Equal(t, "2", r.run(pvs))

	out, err = r.install(firstDrive+named+"PART lvm vg0 all\nLV vg0 root / ext4 all\n"+stockImage, "")
	require.NoError(t, err, out)
	assert.Equal(t, "0", r.run(pvs))
}
