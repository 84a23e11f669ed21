//go:build linux

package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The agent runs on every node, so it has to stay small. depguard sees only direct imports.
func TestTheAgentLinksNoControllerFramework(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").CombinedOutput()
	require.NoError(t, err, "%s", deps)
	for _, unwanted := range []string{"werft/internal/reconcile", "sigs.k8s.io/controller-runtime", "sigs.k8s.io/cluster-api"} {
		assert.NotContains(t, string(deps), unwanted)
	}
}
