//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/term"

	"github.com/werft-capi/werft/test/lab"
	"github.com/werft-capi/werft/test/lab/internal/control"
)

const (
	shellCommand = "shell"
	// escapeKey is Ctrl-].
	escapeKey = 0x1d
)

// exitError is the exit status of a command in a virtual machine.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// executeVirtual runs a command through the guest agent, which takes no input. Without one it opens a shell.
func executeVirtual(ctx context.Context, n control.Node, argv []string) error {
	if len(argv) == 0 {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		cmd := lab.AsRoot(ctx, self, shellCommand, n.Shell)
		cmd.Stdin = os.Stdin
		return cmd.Run()
	}
	result, err := control.Exec.Do(ctx, control.Command{Node: n.Name, Argv: argv})
	if err != nil {
		return err
	}
	if _, err := os.Stdout.Write(result.Output); err != nil || result.ExitCode == 0 {
		return err
	}
	return exitError(result.ExitCode)
}

// shell joins the terminal to a virtual machine's serial port, until the escape key or the machine's end.
func shell(ctx context.Context, socket string) error {
	// The whole path may be too long for a socket's address.
	if err := os.Chdir(filepath.Dir(socket)); err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Base(socket))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	fmt.Println("This is a root shell on a serial port. Press Enter for a prompt, and Ctrl-] to leave.")
	if state, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
		defer term.Restore(int(os.Stdin.Fd()), state) //nolint:errcheck // Nothing more could be done.
	}
	go func() {
		defer conn.Close()
		for keys := make([]byte, 1024); ; {
			size, err := os.Stdin.Read(keys)
			typed, _, escaped := bytes.Cut(keys[:size], []byte{escapeKey})
			if _, failure := conn.Write(typed); escaped || err != nil || failure != nil {
				return
			}
		}
	}()
	if _, err := io.Copy(os.Stdout, conn); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
