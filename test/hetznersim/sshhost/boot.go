package sshhost

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/installimage"
)

// spareKeySets is how often ssh-keygen -A can be run in one boot.
const spareKeySets = 6

// StockImages are the files in the rescue system's image folder.
var StockImages = []string{
	"Ubuntu-2404-noble-amd64-base.tar.zst", "Ubuntu-2404-noble-amd64-base.tar.gz", "Ubuntu-2404-noble-arm64-base.tar.zst",
}

var (
	portSetting   = regexp.MustCompile(`(?mi)^\s*Port\s+(\d+)`)
	keepHostKeys  = regexp.MustCompile(`(?m)^ssh_deletekeys:\s*false`)
	instanceID    = regexp.MustCompile(`(?m)(?:^|[{,])\s*"?instance-id"?:\s*["']?([-\w.]+)`)
	localHostname = regexp.MustCompile(`(?m)(?:^|[{,])\s*"?local-hostname"?:\s*["']?([-\w.]+)`)
)

// boot is a host from one power-on to the next reboot. Its host's lock guards it.
type boot struct {
	power hetznersim.Power
	// root is the running system's folder, and empty if nothing could be booted.
	root     string
	port     uint16
	hostKeys []ssh.Signer
	names    []string
	// silent accepts connections and never answers.
	silent bool
	// sandbox starts with the first command, so that an idle host costs no process.
	sandbox *sandbox
}

func submatch(re *regexp.Regexp, text string) string {
	if m := re.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

func (h *Host) startBoot(power hetznersim.Power) (*boot, error) {
	b := &boot{power: power, root: h.machine.BootDisk(), names: h.names}
	var err error
	switch {
	case power.Rescue:
		b.root, err = h.writeRescue(power)
	case b.root != "":
		err = errors.Join(ensureHostKeys(b.root), runCloudInit(b.root))
	}
	if err != nil || b.root == "" {
		return b, err
	}
	port, _ := strconv.ParseUint(submatch(portSetting, readAll(b.root, "etc/ssh/sshd_config.d/*.conf", "etc/ssh/sshd_config")), 10, 16)
	b.port, b.hostKeys = cmp.Or(uint16(port), 22), loadHostKeys(b.root)
	if power.Rescue && h.Ref.Robot {
		var lines []string
		for _, key := range b.hostKeys {
			lines = append(lines, string(ssh.MarshalAuthorizedKey(key.PublicKey())))
		}
		// It fails only if the server is gone, which the next snapshot shows.
		_ = h.fleet.sim.SetRescueHostKeys(h.Ref.ID, power.Boots, lines)
	}
	return b, nil
}

// writeRescue makes a new rescue system, with new host keys.
func (h *Host) writeRescue(power hetznersim.Power) (string, error) {
	files, err := readTree(installimage.Files, installimage.Dir[1:])
	backend, backendErr := guest.ReadFile("guest/lib/backend.sh")
	root := filepath.Join(h.machine.Dir, "rescue")
	if err := errors.Join(err, backendErr, os.RemoveAll(root), tree{"rescue/": ""}.write(h.machine.Dir)); err != nil {
		return "", err
	}
	maps.Copy(files, systemFiles())
	maps.Copy(files, newHostKeys("etc/ssh"))
	files[path.Join(installimage.Dir[1:], "backend.sh")] = string(backend)
	files["etc/os-release"], files["etc/hostname"], files["mnt/"] = "ID=debian\nVERSION_ID=\"12\"\n", "rescue\n", ""
	files["root/.ssh/authorized_keys"] = strings.Join(power.RescueKeys, "\n") + "\n"
	for _, name := range StockImages {
		files[path.Join(installimage.ImageDir[1:], name)] = string(imageTar())
	}
	return root, files.write(root)
}

// ensureHostKeys gives keys to a disk image that was shipped without any.
func ensureHostKeys(root string) error {
	if len(loadHostKeys(root)) > 0 {
		return nil
	}
	return newHostKeys("etc/ssh").write(root)
}

// runCloudInit does what a first boot from a NoCloud seed would. It does not run
// the user data, but leaves the files that a node would have afterwards.
func runCloudInit(root string) error {
	for _, seed := range []string{"var/lib/cloud/seed/nocloud", "var/lib/cloud/seed/nocloud-net"} {
		userData, userErr := readIn(root, seed+"/user-data")
		metaData, metaErr := readIn(root, seed+"/meta-data")
		if userErr != nil || metaErr != nil {
			continue
		}
		id := cmp.Or(submatch(instanceID, metaData), "nocloud")
		instance := "var/lib/cloud/instances/" + id + "/user-data.txt"
		if _, err := readIn(root, instance); err == nil {
			return nil
		}
		files := tree{
			instance:                        userData,
			"var/log/cloud-init-output.log": fmt.Sprintf("Cloud-init finished for instance %s.\n", id),
			"etc/kubernetes/kubelet.conf":   "credentials\n", "etc/kubernetes/pki/ca.key": "credentials\n",
			"var/lib/kubelet/pki/kubelet-client-current.pem": "credentials\n", "var/lib/etcd/member/snap/db": "cluster data\n",
		}
		if name := submatch(localHostname, metaData); name != "" {
			files["etc/hostname"] = name + "\n"
		}
		if !keepHostKeys.MatchString(userData + "\n" + readAll(root, "etc/cloud/cloud.cfg", "etc/cloud/cloud.cfg.d/*.cfg")) {
			maps.Copy(files, newHostKeys("etc/ssh"))
		}
		return files.write(root)
	}
	return nil
}

func (h *Host) startSandbox(b *boot) (*sandbox, error) {
	files := tree{"boot_id": newUUID() + "\n"}
	for i := range spareKeySets {
		maps.Copy(files, newHostKeys(fmt.Sprintf("spare-keys/%d", i)))
	}
	if err := errors.Join(files.write(h.machine.Dir), h.machine.plugIn(b.names)); err != nil {
		return nil, err
	}
	hostname, _ := readIn(b.root, "etc/hostname")
	local := h.fleet.local()
	s, err := startSandbox(filepath.Join(local, "lib/init"), b.root, h.machine.Dir, local, cmp.Or(strings.TrimSpace(hostname), "localhost"))
	if err == nil {
		h.fleet.work.Go(func() { h.guestEnded(b, s.wait()) })
	}
	return s, err
}

// guestEnded tells the simulator of a reboot or power-off from within. A host that
// is hung gets no further than shutting down.
func (h *Host) guestEnded(b *boot, status int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boot != b {
		return
	}
	b.root = ""
	h.dropConnections()
	// These fail only if the server is off or gone, and then nothing is left to do.
	switch {
	case b.power.Hung:
	case status == exitReboot:
		_ = h.fleet.sim.GuestReboot(h.Ref)
	case status == exitPowerOff:
		_ = h.fleet.sim.GuestPowerOff(h.Ref)
	}
}
