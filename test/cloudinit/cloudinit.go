// Package cloudinit reads user data with the real cloud-init: its jinja
// rendering, its YAML parser and `cloud-init schema`. It runs no module, asks no
// datasource, opens no connection and needs no root.
package cloudinit

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// What the instance data holds.
const (
	// Hostname is ds.meta_data.local_hostname and v1.local_hostname.
	Hostname = "node-1"
	// Awkward is ds.meta_data.awkward.
	Awkward = `a "b" \c: #d`
)

//go:embed harness.py
var harness string

// Result is one document as cloud-init sees it.
type Result struct {
	// Error says why cloud-init could not read the document at all.
	Error string `json:"error"`
	// SchemaError is the output of `cloud-init schema`, if that failed.
	SchemaError string `json:"schemaError"`
	// Config is the parsed document.
	Config json.RawMessage `json:"config"`
	// Script is the shell script that runcmd becomes.
	Script string `json:"script"`
}

// Read renders and parses documents. Starting cloud-init is slow, so pass many at once.
func Read(tb testing.TB, documents ...string) []Result {
	tb.Helper()
	return run(tb, false, documents)
}

// Validate is Read, and also runs `cloud-init schema` on each rendered document.
func Validate(tb testing.TB, documents ...string) []Result {
	tb.Helper()
	return run(tb, true, documents)
}

func run(tb testing.TB, validate bool, documents []string) []Result {
	tb.Helper()
	request, err := json.Marshal(map[string]any{"validate": validate, "documents": documents, "instanceData": map[string]any{
		"v1": map[string]string{"local_hostname": Hostname},
		"ds": map[string]any{"meta_data": map[string]any{
			"local-hostname": Hostname, "instance-id": 42, "awkward": Awkward, "public-keys": []string{"one", "two"},
		}},
	}})
	require.NoError(tb, err)

	var results []Result
	require.NoError(tb, json.Unmarshal(runHarness(tb, request), &results))
	require.Len(tb, results, len(documents))
	return results
}

// Part is one part of user data.
type Part struct {
	Type, Filename, Content string
}

// Split returns the parts that cloud-init finds in each piece of user data, as Hetzner's datasource hands it over.
func Split(tb testing.TB, userData ...string) (parts [][]Part) {
	tb.Helper()
	request, err := json.Marshal(map[string][]string{"split": userData})
	require.NoError(tb, err)
	require.NoError(tb, json.Unmarshal(runHarness(tb, request), &parts))
	require.Len(tb, parts, len(userData))
	return parts
}

// Modules returns a folder with the Python modules that come with cloud-init, or "" if the host has them.
func Modules(tb testing.TB) string {
	tb.Helper()
	modules, err := findModules(tb.Context())
	if err != nil {
		tb.Fatalf("these tests need cloud-init: put it on PATH, or run them on Debian or Ubuntu with python3 (%v)", err)
	}
	return modules
}

func runHarness(tb testing.TB, request []byte) []byte {
	tb.Helper()
	var stderr bytes.Buffer
	python := exec.CommandContext(tb.Context(), systemPython, "-c", harness)
	python.Env = append(os.Environ(), "PYTHONPATH="+Modules(tb), "PYTHONUTF8=1")
	python.Dir, python.Stdin, python.Stderr = tb.TempDir(), bytes.NewReader(request), &stderr
	answer, err := python.Output()
	require.NoError(tb, err, stderr.String())
	return answer
}
