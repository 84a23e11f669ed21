package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/werft-capi/werft/test/lab/internal/cgroup"
)

// Init is the first code in a node's namespaces. It builds the file system from the Spec on
// standard input and becomes systemd, so it returns only on failure.
func Init() error {
	if os.Getpid() != 1 {
		return errors.New(InitCommand + " is for the lab's daemon alone")
	}
	var spec Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return err
	}
	// The death signal, the cgroup namespace and capabilities belong to a thread: the one that execs.
	runtime.LockOSThread()
	unix.Umask(0)
	if err := errors.Join(unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0), spec.Cgroup.Join()); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("creating a cgroup namespace: %w", err)
	}
	// Nothing that is mounted from here on may show on the host.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	t := &tree{root: filepath.Join(spec.Disk.Dir, "root")}
	t.mountDisk(spec.Disk)
	t.bindFolders(spec.Binds...)
	t.mount("tmpfs", "/run", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	t.mountDevices()
	t.mountProc()
	t.mountSys(spec.Cgroup)
	t.pivot()
	if t.err != nil {
		return t.err
	}
	// These would act on the host's clock, kernel and hardware.
	for _, capability := range []uintptr{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO, unix.CAP_SYSLOG, unix.CAP_MAC_ADMIN} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
	if err := unix.Sethostname([]byte("localhost")); err != nil {
		return err
	}
	return unix.Exec("/lib/systemd/systemd", []string{"/lib/systemd/systemd"}, []string{"container=werft-lab"})
}

// tree builds a node's file system below root. After the first error it does nothing more.
type tree struct {
	root string
	err  error
}

func (t *tree) do(what, path string, fn func(hostPath string) error) {
	if t.err != nil {
		return
	}
	if err := fn(filepath.Join(t.root, path)); err != nil {
		t.err = fmt.Errorf("%s %s in the node: %w", what, path, err)
	}
}

func (t *tree) mount(kind, path string, flags uintptr, options string) {
	t.do("mounting", path, func(target string) error {
		return errors.Join(os.MkdirAll(target, 0o755), unix.Mount(kind, target, kind, flags, options))
	})
}

func (t *tree) bind(source, path string) {
	t.do("binding", path, func(target string) error { return unix.Mount(source, target, "", unix.MS_BIND, "") })
}

func (t *tree) readOnly(path string) {
	t.do("protecting", path, func(target string) error {
		return unix.Mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
	})
}

func (t *tree) symlink(to, path string) {
	t.do("linking", path, func(link string) error { return os.Symlink(to, link) })
}

func (t *tree) mountDisk(disk Disk) {
	if len(disk.Layers) == 0 {
		t.bindFolders(Bind{disk.Root, "/"})
		return
	}
	// Without "volatile" each unmount would sync the host's whole file system. It wants a new work
	// folder for each mount.
	work := filepath.Join(disk.Dir, "work")
	t.do("preparing", "/", func(string) error { return errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o755)) })
	t.mount("overlay", "/", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,volatile", strings.Join(disk.Layers, ":"), disk.Root, work))
	// containerd cannot keep its own overlays on an overlay, and the kubelet cannot measure one.
	t.bindFolders(Bind{disk.ImageStore(), "/var/lib/containerd"}, Bind{filepath.Join(disk.Dir, "kubelet"), "/var/lib/kubelet"})
}

func (t *tree) bindFolders(binds ...Bind) {
	for _, b := range binds {
		t.do("preparing", b.Target, func(target string) error {
			return errors.Join(os.MkdirAll(b.Source, 0o755), os.MkdirAll(target, 0o755))
		})
		t.bind(b.Source, b.Target)
	}
}

func (t *tree) mountDevices() {
	t.mount("tmpfs", "/dev", unix.MS_NOSUID, "mode=755")
	null := unix.Mkdev(1, 3)
	for name, device := range map[string]uint64{
		"null": null, "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7), "random": unix.Mkdev(1, 8),
		"urandom": unix.Mkdev(1, 9), "tty": unix.Mkdev(5, 0), "net/tun": unix.Mkdev(10, 200),
		// The kubelet insists on kmsg, but the host's kernel log and console are not the node's.
		"kmsg": null, "console": null,
	} {
		t.do("creating", "/dev/"+name, func(path string) error {
			return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), unix.Mknod(path, unix.S_IFCHR|0o666, int(device)))
		})
	}
	t.mount("devpts", "/dev/pts", unix.MS_NOSUID, "newinstance,ptmxmode=666,mode=620,gid=5")
	t.symlink("pts/ptmx", "/dev/ptmx")
}

func (t *tree) mountProc() {
	t.mount("proc", "/proc", 0, "")
	// Of all sysctls only those of the network belong to the node.
	t.bind(t.root+"/proc/sys", "/proc/sys")
	t.bind(t.root+"/proc/sys/net", "/proc/sys/net")
	t.readOnly("/proc/sys")
	for path, content := range map[string]string{
		// The kubelet sets these and fails if it cannot.
		"sys/vm/overcommit_memory": "1", "sys/vm/panic_on_oom": "0", "sys/kernel/panic": "10", "sys/kernel/panic_on_oops": "1",
		"sys/kernel/keys/root_maxkeys": "1000000", "sys/kernel/keys/root_maxbytes": "25000000",
		// These would describe the host.
		"sys/kernel/random/boot_id": uuid.NewString(), "cmdline": "", "swaps": "Filename\tType\tSize\tUsed\tPriority",
	} {
		t.cover("/proc/"+path, content+"\n")
	}
}

// cover hides a file of the kernel, if it has that file, behind a plain one.
func (t *tree) cover(path, content string) {
	t.do("covering", path, func(target string) error {
		if _, err := os.Stat(target); errors.Is(err, os.ErrNotExist) {
			return nil
		}
		source := filepath.Join(t.root, "run/werft-lab", path)
		return errors.Join(
			os.MkdirAll(filepath.Dir(source), 0o755),
			os.WriteFile(source, []byte(content), 0o644),
			unix.Mount(source, target, "", unix.MS_BIND, ""),
		)
	})
}

func (t *tree) mountSys(group cgroup.Group) {
	t.mount("sysfs", "/sys", unix.MS_RDONLY, "")
	if group.Unified() {
		t.mount("cgroup2", cgroup.Root, 0, "")
		return
	}
	t.mount("tmpfs", cgroup.Root, 0, "mode=755")
	for _, h := range group {
		options := strings.Join(h.Controllers, ",")
		switch {
		case h.V2():
			t.mount("cgroup2", h.MountPoint, 0, "")
		case strings.HasPrefix(options, "name="):
			t.mount("cgroup", h.MountPoint, 0, "none,"+options)
		default:
			t.mount("cgroup", h.MountPoint, 0, options)
		}
		if len(h.Controllers) > 1 {
			for _, controller := range h.Controllers {
				t.symlink(filepath.Base(h.MountPoint), filepath.Join(cgroup.Root, controller))
			}
		}
	}
	// Otherwise systemd would mount the kernel's other controllers, for the whole host.
	t.readOnly(cgroup.Root)
}

func (t *tree) pivot() {
	t.do("entering", "/", func(root string) error {
		if err := os.Chdir(root); err != nil {
			return err
		}
		if err := unix.PivotRoot(".", "."); err != nil {
			return err
		}
		if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
			return err
		}
		return errors.Join(os.Chdir("/"), unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
	})
}
