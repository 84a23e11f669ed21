package testenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// lifeline ends servers when the test binary ends. envtest puts them in process groups of their
// own, so they would outlive a panic, a timeout or Ctrl-C.
//
// It is a FIFO whose only writer is this process. Beside each server a shell waits to read from it,
// and sees end of file once the kernel has closed our descriptor.
type lifeline struct {
	dir    string
	writer *os.File
}

// wrapper takes the lifeline's folder and the server's program.
//
// The server replaces the script, so $$ is its process ID. It is also the ID of the watcher's process
// group, and so cannot be reused while the watcher lives. Opening the FIFO for writing too, for a
// moment, keeps the open from blocking if the test has already died. envtest stops a server by sending
// TERM to the group; the trap spares it a graceful shutdown, which waits a minute for open watches.
const wrapper = `#!/bin/sh
dir=%s
if [ "$1" != --help ]; then
	(
		trap 'kill -KILL $$; exit' TERM
		exec 3<>"$dir/lifeline" <"$dir/lifeline" 3>&-
		read -r _
		kill -KILL $$
		rm -rf "$dir"
	) >/dev/null 2>&1 &
fi
exec %s "$@"
`

func newLifeline() (*lifeline, error) {
	dir, err := os.MkdirTemp("", "werft-testenv-")
	if err != nil {
		return nil, err
	}
	fifo := filepath.Join(dir, "lifeline")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		return nil, errors.Join(fmt.Errorf("creating %s: %w", fifo, err), os.RemoveAll(dir))
	}
	writer, err := os.OpenFile(fifo, os.O_RDWR, 0)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &lifeline{dir: dir, writer: writer}, nil
}

// tie returns a script that runs program on the lifeline, and a folder that goes away with it.
func (l *lifeline) tie(program string) (script, dataDir string, err error) {
	script = filepath.Join(l.dir, filepath.Base(program))
	dataDir = script + ".data"
	if err := os.Mkdir(dataDir, 0o700); err != nil {
		return "", "", err
	}
	// A child forked meanwhile would hold the script open for writing, and running it would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return script, dataDir, os.WriteFile(script, fmt.Appendf(nil, wrapper, shellQuote(l.dir), shellQuote(program)), 0o700)
}

// cut ends whatever still runs and removes its files. It may be called again.
func (l *lifeline) cut() error {
	err := os.RemoveAll(l.dir)
	_ = l.writer.Close() // Nothing was written, so nothing can be lost.
	return err
}

func shellQuote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
