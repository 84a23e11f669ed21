package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScriptsKeepTrafficInTheLab(t *testing.T) {
	const proxy = "http://127.0.0.1:1"
	dir := filepath.Join(t.TempDir(), "it's here")
	require.NoError(t, os.Mkdir(dir, 0o755))
	stub := func(name, body string) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o755))
		return path
	}
	tool := stub("tool", `case "$*" in *absent*) exit 3 ;; esac; echo "$HTTPS_PROXY$NO_PROXY$no_proxy"`)
	stubs := programs{clusterctl: tool, kubectl: tool, lab: stub("lab", `read -r line; echo "$1 $line"`)}
	require.NoError(t, stubs.writeScripts(filepath.Join(dir, "bin"), proxy))
	run := func(line string) (string, error) {
		words := strings.Fields(line)
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "bin", words[0]), words[1:]...)
		cmd.Env = []string{"HTTPS_PROXY=http://127.0.0.1:2", "NO_PROXY=*", "no_proxy=*"}
		out, err := cmd.Output()
		return strings.TrimSpace(string(out)), err
	}

	for line, want := range map[string]string{
		"kubectl get nodes":                          proxy,
		"clusterctl describe cluster demo":           proxy,
		"clusterctl get kubeconfig --help":           proxy,
		"clusterctl get kubeconfig demo":             "localize " + proxy,
		"clusterctl -v 5 get kubeconfig demo":        "localize " + proxy,
		"clusterctl get -n fleet kubeconfig demo":    "localize " + proxy,
		"clusterctl move --to-kubeconfig kubeconfig": proxy,
	} {
		got, err := run(line)
		assert.NoError(t, err, line)
		assert.Equal(t, want, got, line)
	}

	got, err := run("clusterctl get kubeconfig absent")
	assert.EqualError(t, err, "exit status 3")
	assert.Empty(t, got)
}
