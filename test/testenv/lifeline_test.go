package testenv

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServersEndWithTheirOwner(t *testing.T) {
	line, err := newLifeline()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, line.cut()) })

	program := filepath.Join(t.TempDir(), "a server's name")
	require.NoError(t, os.Symlink("/bin/sh", program))
	script, _, err := line.tie(program)
	require.NoError(t, err)

	server := exec.CommandContext(t.Context(), script, "-c", "echo up; exec sleep 600")
	server.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	greeting, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "up\n", greeting)

	// This is all that happens when the test binary is killed.
	require.NoError(t, line.writer.Close())

	require.EqualError(t, server.Wait(), "signal: killed")
	assert.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoDirExists(c, line.dir) }, time.Minute, 10*time.Millisecond)
}
