package vm

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/werft-capi/werft/test/lab/internal/control"
	"github.com/werft-capi/werft/test/lab/internal/node"
)

// The commands of QEMU's guest agent: https://www.qemu.org/docs/master/interop/qemu-ga-ref.html
const (
	ping         command[none, none]             = "guest-ping"
	startProcess command[program, process]       = "guest-exec"
	pollProcess  command[process, processStatus] = "guest-exec-status"
)

const (
	minPollInterval = 50 * time.Millisecond
	maxPollInterval = time.Second
)

type program struct {
	Path    string   `json:"path"`
	Args    []string `json:"arg"`
	Env     []string `json:"env"`
	Capture string   `json:"capture-output"`
}

type process struct {
	PID int `json:"pid"`
}

type processStatus struct {
	Exited   bool   `json:"exited"`
	ExitCode int    `json:"exitcode"`
	Signal   int    `json:"signal"`
	Output   []byte `json:"out-data"`
}

// Booted tells whether the guest agent has started, which it does after cloud-init's network stage.
func (m *Machine) Booted() bool { return m.booted.Load() }

// Exec runs a program as root in the guest, without input, and returns up to 16 MiB of what it printed. It needs no
// network, and waits until the machine has booted.
func (m *Machine) Exec(ctx context.Context, argv ...string) (control.Result, error) {
	p, err := m.spawn(ctx, argv...)
	if err != nil {
		return control.Result{}, err
	}
	for interval := minPollInterval; ; interval = min(2*interval, maxPollInterval) {
		time.Sleep(interval)
		status, err := pollProcess.call(ctx, m.agent, p)
		switch {
		case ctx.Err() != nil:
			go func() { _, _ = m.spawn(context.WithoutCancel(ctx), "kill", "-KILL", "--", strconv.Itoa(-p.PID)) }()
			return control.Result{}, fmt.Errorf("running %q: %w", argv, ctx.Err())
		case err != nil:
			return control.Result{}, err
		case status.Signal != 0:
			return control.Result{Output: status.Output, ExitCode: 128 + status.Signal}, nil
		case status.Exited:
			return control.Result{Output: status.Output, ExitCode: status.ExitCode}, nil
		}
	}
}

// spawn starts a program as the leader of a process group.
func (m *Machine) spawn(ctx context.Context, argv ...string) (process, error) {
	return startProcess.call(ctx, m.agent, program{Path: "/usr/bin/setsid", Args: argv, Env: node.Environment(), Capture: "merged"})
}
