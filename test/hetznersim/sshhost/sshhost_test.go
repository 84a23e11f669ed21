package sshhost_test

import (
	"crypto/ed25519"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	hrobot "github.com/syself/hrobot-go"
	"github.com/syself/hrobot-go/models"
	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

const (
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is one host with a client's view of it.
type rig struct {
	*sshhost.Host
	t      *testing.T
	sim    *hetznersim.Simulator
	fleet  *sshhost.Fleet
	robot  hrobot.RobotClient
	signer ssh.Signer
	// hostKey is the one of the latest login.
	hostKey string
}

func authorizedLine(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func newRig(t *testing.T, hardware sshhost.Hardware) *rig {
	t.Helper()
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	r := &rig{t: t, sim: sim, fleet: sshhost.NewFleet(t, sim), robot: hrobot.NewBasicAuthClient(hetznersim.DefaultRobotUser, hetznersim.DefaultRobotPassword)}
	r.signer, err = ssh.NewSignerFromKey(private)
	require.NoError(t, err)
	r.robot.SetBaseURL(sim.RobotEndpoint())
	_, err = r.robot.KeySet(&models.KeySetInput{Name: "key", Data: authorizedLine(r.signer.PublicKey())})
	require.NoError(t, err)
	r.Host = r.fleet.Add(hetznersim.RobotServer{ReportsHostKeys: true}, hardware)
	return r
}

func inRescue(t *testing.T, hardware sshhost.Hardware) *rig {
	t.Helper()
	r := newRig(t, hardware)
	r.rescue()
	return r
}

func (r *rig) reset(how string) {
	r.t.Helper()
	_, err := r.robot.ResetSet(int(r.Ref.ID), &models.ResetSetInput{Type: how})
	require.NoError(r.t, err)
	r.sim.Advance(time.Second)
}

func (r *rig) rescue() {
	r.t.Helper()
	_, err := r.robot.BootRescueSet(int(r.Ref.ID), &models.RescueSetInput{OS: "linux", AuthorizedKey: ssh.FingerprintLegacyMD5(r.signer.PublicKey())})
	require.NoError(r.t, err)
	r.reset("hw")
}

func (r *rig) boots() int { return r.sim.State().RobotServers[0].Boots }

func (r *rig) dial(port string) (net.Conn, error) {
	return r.fleet.Dial(r.t.Context(), "tcp", net.JoinHostPort(r.IPv4.String(), port))
}

func (r *rig) try(command, stdin string) (string, error) {
	conn, err := r.dial("22")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	c, channels, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(r.signer)},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			r.hostKey = authorizedLine(key)
			return nil
		},
	})
	if err != nil {
		return "", err
	}
	session, err := ssh.NewClient(c, channels, requests).NewSession()
	if err != nil {
		return "", err
	}
	session.Stdin = strings.NewReader(stdin)
	out, err := session.CombinedOutput(command)
	return strings.TrimSpace(string(out)), err
}

func (r *rig) run(command string) string {
	r.t.Helper()
	out, err := r.try(command, "")
	require.NoError(r.t, err, out)
	return out
}

func (r *rig) status(command string) int {
	r.t.Helper()
	_, err := r.try(command, "")
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus()
	}
	require.NoError(r.t, err)
	return 0
}

func (r *rig) put(path, content string) {
	r.t.Helper()
	out, err := r.try("cat >"+path+" && chmod +x "+path, content)
	require.NoError(r.t, err, out)
}

func TestEachRescueBootIsNew(t *testing.T) {
	t.Parallel()
	r := newRig(t, sshhost.Hardware{})
	_, err := r.dial("22")
	require.ErrorIs(t, err, syscall.ECONNREFUSED, "blank disks boot nothing")

	r.rescue()
	assert.Equal(t, "rescue 0 /root", r.run(`touch /root/mark /run/mark; test -d /root/.oldroot/nfs && echo $(hostname) $(id -u) $PWD`))
	assert.Contains(t, r.run("ip -o addr show"), "inet "+r.IPv4.String()+"/32")
	assert.Equal(t, 7, r.status("exit 7"))
	bootID, hostKey := r.run("cat /proc/sys/kernel/random/boot_id"), r.hostKey

	r.rescue()
	assert.NotEqual(t, bootID, r.run("cat /proc/sys/kernel/random/boot_id"))
	assert.NotEqual(t, hostKey, r.hostKey)
	assert.Equal(t, 1, r.status("test -e /root/mark || test -e /run/mark"))
}

func TestOnlyAuthorizedKeysGetIn(t *testing.T) {
	t.Parallel()
	r := newRig(t, sshhost.Hardware{Disks: []sshhost.Disk{{System: true}}})
	_, err := r.try("true", "")
	require.ErrorContains(t, err, "unable to authenticate")
	require.NoError(t, r.WriteFile("/root/.ssh/authorized_keys", authorizedLine(r.signer.PublicKey())))
	assert.Equal(t, "previous-system", r.run("hostname"))
}

func TestGuestSeesOnlyItsOwnMachine(t *testing.T) {
	t.Parallel()
	outside := filepath.Join(t.TempDir(), "outside")
	require.NoError(t, os.WriteFile(outside, []byte("the test's"), 0o644))
	r := inRescue(t, sshhost.Hardware{Disks: []sshhost.Disk{{System: true}}})

	assert.Equal(t, 1, r.status("test -e "+outside))
	assert.Equal(t, 1, r.status("test -w /usr/bin || test -w /usr/lib || test -w /etc/alternatives"))
	assert.Equal(t, "fd full null nvme0n1 nvme0n1p1 random stderr stdin stdout urandom zero", r.run("echo $(ls /dev)"))
	assert.NotEqual(t, "0", strings.Fields(r.run("cat /proc/self/uid_map"))[1], "the guest's root is not the real one")
	for _, kind := range []string{"net", "pid", "mnt", "uts"} {
		ours, err := os.Readlink("/proc/self/ns/" + kind)
		require.NoError(t, err)
		assert.NotEqual(t, ours, r.run("readlink /proc/self/ns/"+kind))
	}

	r.run("mount /dev/nvme0n1p1 /mnt && ln -s " + outside + " /mnt/link")
	_, err := r.ReadFile("/link")
	require.Error(t, err, "a guest's link does not lead outside")
}

func TestDiskTools(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{Disks: []sshhost.Disk{
		{WWN: "eui.01", Model: `Big "Disk"`, System: true},
		{Name: "sda", WWN: "0x5000", Model: "Slow", Size: 4e12, Rotational: true, Failing: true},
	}})
	assert.Equal(t, `NAME="loop0" TYPE="loop" SIZE="3145728000" MODEL="" WWN="" ROTA="0"
NAME="nvme0n1" TYPE="disk" SIZE="512110190592" MODEL="Big \x22Disk\x22" WWN="eui.01" ROTA="0"
NAME="sda" TYPE="disk" SIZE="4000000000000" MODEL="Slow" WWN="0x5000" ROTA="1"`, r.run("lsblk -b -P -d -o NAME,TYPE,SIZE,MODEL,WWN,ROTA"))
	assert.Equal(t, "NAME=\"/dev/nvme0n1\" FSTYPE=\"\"\nNAME=\"/dev/nvme0n1p1\" FSTYPE=\"ext4\"", r.run("lsblk -bPp -o NAME,FSTYPE /dev/nvme0n1"))
	assert.Equal(t, 0, r.status("smartctl -H /dev/nvme0n1"))
	assert.Equal(t, 8, r.status("smartctl -H /dev/sda"))
	assert.Equal(t, 1, r.status("blkdiscard -f /dev/sda"))

	first, second := r.DiskDigest(0), r.DiskDigest(1)
	r.run("mount -t ext4 -o ro,noload /dev/nvme0n1p1 /mnt && test -f /mnt/etc/os-release && ! touch /mnt/x && umount /mnt")
	assert.Equal(t, first, r.DiskDigest(0), "looking changes nothing")

	r.run("wipefs -a -f /dev/nvme0n1p1 /dev/nvme0n1")
	assert.Equal(t, 2, r.status("blkid /dev/nvme0n1"))
	assert.NotEqual(t, first, r.DiskDigest(0))
	assert.False(t, r.DiskHasSystem(0))
	assert.False(t, r.DiskIsErased(0))
	r.run("blkdiscard /dev/nvme0n1")
	assert.True(t, r.DiskIsErased(0))
	assert.Equal(t, second, r.DiskDigest(1))
	assert.Contains(t, r.Calls(), "wipefs -a -f /dev/nvme0n1p1 /dev/nvme0n1")

	repair := r.Break("lsblk")
	assert.Equal(t, 1, r.status("lsblk"))
	repair()
	r.SwapDiskNames()
	r.rescue()
	assert.Equal(t, "eui.01", r.run("lsblk -dno WWN /dev/sda"))
}

func TestDetachedWorkOutlivesItsConnectionButNotItsBoot(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{})
	release := r.Hold("mdadm")
	r.run(`setsid bash -c 'mdadm; touch /root/done' </dev/null >/dev/null 2>&1 &`)
	r.DropConnections()
	assert.Equal(t, 1, r.status("test -e /root/done"))
	release()
	r.run("until test -e /root/done; do sleep 0.02; done")

	r.run(`setsid sleep 9999 </dev/null >/dev/null 2>&1 &`)
	r.rescue()
	assert.Equal(t, 1, r.status("grep -qsx sleep /proc/[0-9]*/comm && exit 0 || exit 1"))
}

func TestCommandHookDropsConnections(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{})
	for name, drop := range map[string]sshhost.Drop{"before": sshhost.DropBefore, "after": sshhost.DropAfter} {
		r.SetCommandHook(func(string) sshhost.Drop { return drop })
		out, err := r.try("echo reply; touch /mnt/"+name, "")
		require.Error(t, err)
		assert.Empty(t, out)
	}
	r.SetCommandHook(nil)
	assert.Equal(t, "after", r.run("ls /mnt"))
	assert.Len(t, r.Commands(), 3)
}

func TestHungHostNeedsAHardwareReset(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{})
	r.Hang()
	conn, err := r.dial("22")
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	r.reset("sw")
	assert.Equal(t, 2, r.boots())
	r.rescue()
	assert.Equal(t, "rescue", r.run("hostname"))

	plugIn := r.Unplug()
	_, err = r.dial("22")
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	plugIn()

	r.IgnoreSoftwareResets()
	r.rescue()
	r.run("true")
	r.reset("sw")
	assert.Equal(t, 4, r.boots())
}

func TestCurl(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{})
	r.fleet.Serve("https://images.example/a", sshhost.Download{Body: []byte("image"), Header: "Authorization: Bearer x"})
	r.fleet.Serve("https://images.example/b", sshhost.Download{Body: []byte("image"), Untrusted: true})
	r.put("/root/curlrc", "url = \"https://images.example/a\"\nheader = \"Authorization: Bearer x\"\n")
	assert.Equal(t, "image", r.run("curl --fail --retry 3 --proto-redir =https --config curlrc --output out && cat out"))
	assert.Equal(t, "image", r.run("curl -fsSk https://images.example/b"))
	assert.Equal(t, 22, r.status("curl -f https://images.example/a"))
	assert.Equal(t, 60, r.status("curl -f https://images.example/b"))
	assert.Equal(t, 22, r.status("curl -f https://images.example/c"))
}

func TestDialReachesOnlySimulatedServers(t *testing.T) {
	t.Parallel()
	r := inRescue(t, sshhost.Hardware{})
	_, err := r.fleet.Dial(t.Context(), "tcp", strings.TrimPrefix(r.sim.URL(), "http://"))
	require.ErrorIs(t, err, syscall.EHOSTUNREACH)
	_, err = r.dial("2222")
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func TestCloudServerInRescue(t *testing.T) {
	t.Parallel()
	r := newRig(t, sshhost.Hardware{})
	key, err := r.sim.AddSSHKey(hetznersim.DefaultProject, "key", authorizedLine(r.signer.PublicKey()))
	require.NoError(t, err)
	cloud := hcloud.NewClient(hcloud.WithEndpoint(r.sim.CloudEndpoint()), hcloud.WithToken(hetznersim.DefaultToken))
	created, _, err := cloud.Server.Create(t.Context(), hcloud.ServerCreateOpts{
		Name: "a", ServerType: &hcloud.ServerType{Name: "cax11"}, Image: &hcloud.Image{Name: "debian-13"}, StartAfterCreate: new(false),
	})
	require.NoError(t, err)
	r.sim.Advance(time.Second)
	_, _, err = cloud.Server.EnableRescue(t.Context(), created.Server, hcloud.ServerEnableRescueOpts{SSHKeys: []*hcloud.SSHKey{{ID: key.ID}}})
	require.NoError(t, err)
	r.sim.Advance(time.Second)
	_, _, err = cloud.Server.Poweron(t.Context(), created.Server)
	require.NoError(t, err)
	r.sim.Advance(time.Second)

	r.Host = r.fleet.CloudHost(created.Server.ID)
	assert.Equal(t, "rescue aarch64", r.run("echo $(hostname) $(uname -m)"))
	r.run("echo written >$(write-system /dev/sda)/etc/hostname")
	hostname, err := r.ReadFile("/etc/hostname")
	require.NoError(t, err)
	assert.Equal(t, "written\n", hostname)
}
