package sshhost

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
)

// The statuses with which guest/lib/init ends.
const (
	exitReboot   = 100
	exitPowerOff = 101
)

const (
	nobody     = 65534
	systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"
)

// guestUser is who root inside a guest is outside it. That is never the real root,
// who could write the real /usr and kernel settings.
func guestUser() (uid, gid int) {
	if os.Geteuid() == 0 {
		return nobody, nobody
	}
	return os.Geteuid(), os.Getegid()
}

// checkSandbox says in one line what this machine lacks.
var checkSandbox = sync.OnceValue(func() error {
	probe := exec.CommandContext(context.Background(), "/bin/bash", "-ec",
		"mount -t proc proc /proc; for tool in nsenter unshare pivot_root chroot getopt hostname; do type $tool >/dev/null; done")
	probe.Env, probe.Dir, probe.SysProcAttr = []string{"PATH=" + systemPath}, "/", newNamespaces()
	if out, err := probe.CombinedOutput(); err != nil {
		return fmt.Errorf("hosts need Linux with util-linux and unprivileged user namespaces "+
			"(on Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0): %w: %s", err, bytes.TrimSpace(out))
	}
	return nil
})

// sandbox is the namespaces of one boot. They end with its init.
type sandbox struct {
	init *exec.Cmd
	// lifeline is init's input. It must be kept, or the collector would close it.
	lifeline io.Closer
	// wait returns init's exit status once every process of the boot is gone.
	wait func() int
}

func startSandbox(script string, args ...string) (*sandbox, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(context.Background(), "/bin/bash", append([]string{script}, args...)...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr, cmd.Stderr = []string{"PATH=" + systemPath}, "/", newNamespaces(), &stderr
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("booting: %w", err)
	}
	s := &sandbox{init: cmd, lifeline: lifeline, wait: sync.OnceValue(func() int {
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	})}
	// Nothing may enter before this line: until then init has the real root.
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		s.stop()
		return nil, fmt.Errorf("booting: %s", bytes.TrimSpace(stderr.Bytes()))
	}
	return s, nil
}

func (s *sandbox) stop() {
	_ = s.init.Process.Kill()
	s.wait()
}

// command runs a line as sshd would: in root's home, through its shell.
func (s *sandbox) command(line string) *exec.Cmd {
	args := []string{"--target", strconv.Itoa(s.init.Process.Pid), "--user", "--mount", "--pid", "--net", "--uts", "--ipc", "--root", "--wd"}
	if os.Geteuid() != 0 {
		args = append(args, "--preserve-credentials")
	}
	// The test guards against init's process ID having passed to another process.
	args = append(args, "/bin/bash", "-c", `[[ -p /run/initctl && -d /.machine ]] && cd && exec bash -c "$1"`, "sshd", line)
	cmd := exec.CommandContext(context.Background(), "nsenter", args...)
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:" + systemPath, "HOME=/root", "USER=root", "SHELL=/bin/bash", "LANG=C"}
	// In a session of its own, a guest's "kill 0" cannot reach the test.
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	return cmd
}

type process struct {
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr io.ReadCloser
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	err := errors.Join(inErr, outErr, errErr)
	// The guest must own its pipes, or it could not open /dev/stdout and the like.
	for _, end := range []any{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		if file, ok := end.(*os.File); ok {
			err = errors.Join(err, file.Chown(guestUser()))
		}
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	return &process{cmd, stdin, stdout, stderr}, nil
}
