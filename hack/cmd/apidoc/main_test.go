package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// To update the golden file, run here: go run . -o testdata/api.md testdata/crd
func TestRendersEveryKindOfFieldAndLimit(t *testing.T) {
	output := filepath.Join(t.TempDir(), "api.md")
	require.NoError(t, run(output, []string{"testdata/crd"}))

	want, err := os.ReadFile("testdata/api.md")
	require.NoError(t, err)
	got, err := os.ReadFile(output)
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

func TestWritesNothingWithoutCRDs(t *testing.T) {
	empty, broken := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(broken, "bad.yaml"), []byte("kind: ["), 0o644))
	output := filepath.Join(t.TempDir(), "api.md")

	assert.ErrorContains(t, run(output, []string{empty}), "no CRDs under")
	assert.ErrorContains(t, run(output, []string{"testdata/crd", broken}), "bad.yaml")
	assert.ErrorIs(t, run(output, []string{filepath.Join(empty, "missing")}), os.ErrNotExist)
	assert.NoFileExists(t, output)
}
