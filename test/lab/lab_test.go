package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	"github.com/werft-capi/werft/test/lab/internal/layout"
)

func TestEnvSurvivesAShell(t *testing.T) {
	const awkward = `#ws+it's $(a) "path" \n`
	script := renderEnv(map[string]string{"ROBOT_USER": awkward, "PATH": "the PATH of make"}, "/my checkout/bin")
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", string(script)+`printf '%s|%s' "$ROBOT_USER" "$PATH"`)
	shell.Env = []string{"PATH=/usr/bin"}
	out, err := shell.Output()
	require.NoError(t, err)
	assert.Equal(t, awkward+"|/my checkout/bin:/usr/bin", string(out))
}

func TestNoTemplateSendsANodeOutOfTheLab(t *testing.T) {
	files, err := filepath.Glob("../../templates/cluster-template*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	// A default that is a URL, or that starts with an address and is no range.
	outside := regexp.MustCompile(`\$\{(\w+):=(?:https?://|[\d.]{7,15}[ }])`)
	for _, file := range files {
		template, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range outside.FindAllStringSubmatch(string(template), -1) {
			assert.Contains(t, templateVariables("")[match[1]], layout.ServiceAddress, "%s in %s", match[1], file)
		}
	}
}

func TestClearOutputKeepsDiagnostics(t *testing.T) {
	dir := filepath.Join(t.TempDir(), ".lab")
	require.NoError(t, clearOutput(dir))
	require.NoError(t, os.MkdirAll(filepath.Join(dir, diagnosticsDir), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "demo.kubeconfig"), nil, 0o600))
	require.NoError(t, clearOutput(dir))
	assert.DirExists(t, filepath.Join(dir, diagnosticsDir))
	assert.NoFileExists(t, filepath.Join(dir, "demo.kubeconfig"))
}

func TestProviderFlags(t *testing.T) {
	for kind, want := range map[clusterctlv1.ProviderType]string{
		clusterctlv1.CoreProviderType:           "--core=x",
		clusterctlv1.ControlPlaneProviderType:   "--control-plane=x",
		clusterctlv1.BootstrapProviderType:      "--bootstrap=x",
		clusterctlv1.InfrastructureProviderType: "--infrastructure=x",
		clusterctlv1.AddonProviderType:          "--addon=x",
	} {
		assert.Equal(t, want, provider{name: "x", kind: kind}.flag())
	}
}

func TestAClusterIsSettledOnlyWithAllItsMachines(t *testing.T) {
	cluster := &clusterv1.Cluster{}
	assert.False(t, settled(cluster))
	cluster.Status = clusterv1.ClusterStatus{
		Conditions:   []metav1.Condition{{Type: clusterv1.ClusterAvailableCondition, Status: metav1.ConditionTrue}},
		ControlPlane: &clusterv1.ClusterControlPlaneStatus{DesiredReplicas: new(int32(1)), AvailableReplicas: new(int32(1))},
		Workers:      &clusterv1.WorkersStatus{DesiredReplicas: new(int32(2)), AvailableReplicas: new(int32(1))},
	}
	assert.False(t, settled(cluster))
	cluster.Status.Workers.AvailableReplicas = new(int32(2))
	assert.True(t, settled(cluster))
}

func TestACommitThatTheCloneLacksIsExplained(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, exec.CommandContext(t.Context(), "git", "init", "--quiet", root).Run())
	_, err := buildCommit(t.Context(), root, "0123456789012345678901234567890123456789")
	assert.ErrorContains(t, err, "has no commit 0123456789012345678901234567890123456789")
	assert.ErrorContains(t, err, "git fetch --unshallow")
}
