// Package runner runs each scenario in a process of its own, and gives them the machine in turns.
package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/werft-capi/werft/test/bench/link"
	"github.com/werft-capi/werft/test/bench/report"
)

// Job is a scenario that is ready to run.
type Job struct {
	Name    string
	Command []string
	Dir     string
	// Log gets all that the process prints, except its messages.
	Log io.Writer
	// Turn is the first one. The process starts when it is granted.
	Turn link.Turn
	// Patience bounds each turn.
	Patience time.Duration
}

// Run grants turns in the order in which they are asked for, beginning with the jobs' own order.
// It calls ended as each job ends, one call at a time, and returns the outcomes in the jobs' order.
func Run(ctx context.Context, jobs []Job, ended func(report.Outcome)) []report.Outcome {
	outcomes := make([]report.Outcome, len(jobs))
	var (
		machine   turns
		running   sync.WaitGroup
		reporting sync.Mutex
	)
	for i, job := range jobs {
		first := machine.ask(job.Turn)
		running.Go(func() {
			r := run{Job: job, machine: &machine, ticket: first, outcome: report.Outcome{Scenario: job.Name}}
			if err := r.execute(ctx); err != nil {
				r.outcome.Failure = err.Error()
			}
			reporting.Lock()
			defer reporting.Unlock()
			outcomes[i] = r.outcome
			ended(r.outcome)
			machine.release(r.ticket)
		})
	}
	running.Wait()
	return outcomes
}

type run struct {
	Job
	machine *turns
	ticket  *ticket
	outcome report.Outcome
}

func (r *run) execute(ctx context.Context) error {
	if err := r.ticket.wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(r.Patience, func() { cancel(fmt.Errorf("a turn took more than %s", r.Patience)) })
	defer deadline.Stop()

	cmd := exec.CommandContext(ctx, r.Command[0], r.Command[1:]...)
	cmd.Dir, cmd.Env = r.Dir, append(cmd.Environ(), link.EnvRunner+"=1")
	// On SIGQUIT a Go program prints where it was stuck.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }, 5*time.Second
	output, printed := io.Pipe()
	cmd.Stdout, cmd.Stderr = printed, printed
	grants, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exit := make(chan error, 1)
	go func() { exit <- errors.Join(cmd.Wait(), printed.Close()) }()

	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		switch message, ok := link.Parse(line); {
		case !ok:
			fmt.Fprint(r.Log, line)
		case message.Figure != nil:
			r.outcome.Figures = append(r.outcome.Figures, *message.Figure)
		default:
			deadline.Stop()
			r.machine.release(r.ticket)
			if r.ticket = r.machine.ask(message.Turn); r.ticket.wait(ctx) == nil {
				deadline.Reset(r.Patience)
				fmt.Fprintln(grants) // If the process has gone, its exit status says so.
			}
		}
		if err != nil {
			break
		}
	}
	switch err := <-exit; {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && len(r.outcome.Figures) == 0:
		return errors.New("it reported no figures")
	default:
		return err
	}
}
