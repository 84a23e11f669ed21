//go:build linux

// Command lab starts, stops and looks into Werft's lab.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"github.com/werft-capi/werft/test/lab"
	"github.com/werft-capi/werft/test/lab/internal/daemon"
	"github.com/werft-capi/werft/test/lab/internal/node"
	"github.com/werft-capi/werft/test/lab/internal/rootfs"
	"github.com/werft-capi/werft/test/lab/internal/vm"
)

var errUsage = errors.New(`usage:
  lab up                       start the lab and create the cluster demo, or redeploy changed providers
  lab up --mesh                the same with werft-mesh, and the connected clusters east and west
  lab offer-vms                build the image debian-13, whose servers are virtual machines
  lab down                     remove all that the lab started
  lab status                   list the nodes
  lab exec NODE [COMMAND...]   run a command, or a shell, as root in a node
  lab logs NODE [UNIT]         show cloud-init's output, or a systemd unit's journal
  lab localize                 point the kubeconfig on standard input at a loopback port of the host`)

// The main thread stands for the process in /proc, so no goroutine may take it into another namespace.
func init() { runtime.LockOSThread() }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	// A command in a node has said all there is to say.
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // A wrapped one comes with more to say.
		os.Exit(exit.ExitCode())
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		os.Exit(int(exit))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	switch command, args := args[0], args[1:]; {
	case command == "up" && len(args) == 0:
		return up(ctx)
	case command == "up" && len(args) == 1 && args[0] == "--mesh":
		return upMesh(ctx)
	case command == "offer-vms" && len(args) == 0:
		return lab.OfferVirtualMachines(ctx, os.Stdout)
	case command == "down" && len(args) == 0:
		return down(ctx)
	case command == "status" && len(args) == 0:
		return status(ctx)
	case command == "exec" && len(args) > 0:
		return execute(ctx, args[0], args[1:])
	case command == lab.LocalizeCommand && len(args) == 0:
		return localize(ctx)
	case command == "logs" && (len(args) == 1 || len(args) == 2):
		return logs(ctx, args[0], args[1:])
	default:
		return runInternal(ctx, command, args)
	}
}

// runInternal holds the commands that the lab gives itself, as root.
func runInternal(ctx context.Context, command string, args []string) error {
	switch command {
	case lab.DebianCommand:
		syscall.Umask(0o022)
		return rootfs.BuildDebian(ctx)
	case lab.VMImageCommand:
		syscall.Umask(0o022)
		return vm.Image{Packages: args}.Build(ctx)
	case lab.TeardownCommand:
		return daemon.Teardown(ctx)
	case shellCommand:
		if len(args) != 1 {
			return errUsage
		}
		return shell(ctx, args[0])
	case node.InitCommand:
		return node.Init()
	case lab.SpawnCommand, daemon.Command:
		if len(args) != 2 {
			return errUsage
		}
		uid, uidErr := strconv.Atoi(args[0])
		gid, gidErr := strconv.Atoi(args[1])
		if err := errors.Join(uidErr, gidErr); err != nil {
			return err
		}
		syscall.Umask(0o022)
		if command == lab.SpawnCommand {
			return daemon.Spawn(ctx, daemon.Owner{UID: uid, GID: gid})
		}
		return daemon.Run(ctx, daemon.Owner{UID: uid, GID: gid})
	}
	return errUsage
}
