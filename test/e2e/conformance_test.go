//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/yaml"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/hack/toolchain"
)

// conformanceSpecs is how many the suite has, the optional ones included. It would pass with fewer, if it skipped some.
const conformanceSpecs = 28

// TestConformance runs upstream's Multi-Cluster Services suite on two clusters of one node each.
func TestConformance(t *testing.T) {
	suite := buildSuite(t)
	require.NoError(t, env.OfferConformanceImages(t.Context()))
	east, west := joinPair(t, 0)

	stage(t, "clusterset.local is served", func(t *testing.T) {
		for _, c := range []*cluster{east, west} {
			c.awaitMemberConditions(t, meshv1.ServicesSharedCondition, meshv1.DNSConfiguredCondition)
			// The suite's pods tolerate nothing.
			_, err := c.kubectl(t.Context(), "taint", "nodes", "--all", "node-role.kubernetes.io/control-plane-")
			require.NoError(t, err)
		}
	})
	stage(t, "the suite passes", func(t *testing.T) {
		runSuite(t, suite, east, west)
	})
	stage(t, "a cluster that leaves keeps its DNS and nothing else", func(t *testing.T) {
		_, err := env.Kubectl(t.Context(), nil, "label", "--namespace", west.Namespace, "cluster", west.Name, "werft-capi.github.io/mesh-")
		require.NoError(t, err)
		awaitMesh(t, east.Namespace, map[string]int32{"east": 1})
		left, err := west.kubectl(t.Context(), "get", "--namespace=kube-system", "configmap/coredns", "deployment/coredns", "--output=yaml")
		require.NoError(t, err)
		assert.NotContains(t, left, "clusterset.local")
		await(t, "CRDs and roles removed", soon, func(ctx context.Context) error {
			left, err := west.kubectl(ctx, "get", "crds,clusterroles", "--output=name")
			for name := range strings.FieldsSeq(left) {
				if strings.Contains(name, "serviceimports") || strings.Contains(name, "werft-mesh") {
					err = errors.Join(err, fmt.Errorf("%s is left", name))
				}
			}
			return err
		})
		_, err = west.kubectl(t.Context(), "rollout", "status", "--namespace=kube-system", "deployment/coredns", "--timeout="+soon.String())
		assert.NoError(t, err)
	})
}

// buildSuite returns the path of the suite's program, in the folder that will hold its reports.
func buildSuite(t *testing.T) string {
	t.Helper()
	root, err := toolchain.Root()
	require.NoError(t, err)
	program := filepath.Join(root, "bin/conformance/suite")
	build := exec.CommandContext(t.Context(), "go", "test", "-tags=e2e", "-c", "-o", program, "./test/conformance")
	build.Dir = root
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func (c *cluster) awaitMemberConditions(t *testing.T, types ...string) {
	t.Helper()
	await(t, "member "+c.Name, patience, func(ctx context.Context) error {
		member := &meshv1.ClusterMeshMember{}
		err := env.Client.Get(ctx, c.ObjectKey, member)
		for _, each := range types {
			if !conditions.IsTrue(member, each) {
				err = errors.Join(err, fmt.Errorf("%s: %s", each, conditions.GetMessage(member, each)))
			}
		}
		return err
	})
}

func runSuite(t *testing.T, program string, clusters ...*cluster) {
	t.Helper()
	var files, contexts []string
	for _, c := range clusters {
		config, err := clientcmd.LoadFromFile(c.access.Kubeconfig)
		require.NoError(t, err)
		files, contexts = append(files, c.access.Kubeconfig), append(contexts, config.CurrentContext)
	}
	reportFile := filepath.Join(filepath.Dir(program), "report.yaml")
	require.NoError(t, os.RemoveAll(reportFile))

	suite := exec.CommandContext(t.Context(), program, "-ginkgo.v", "-ginkgo.no-color", "-contexts="+strings.Join(contexts, ","),
		"-organization=Werft", "-project=werft-mesh", "-url=https://github.com/werft-capi/werft")
	suite.Dir, suite.Stdout, suite.Stderr = filepath.Dir(program), os.Stdout, os.Stdout
	suite.Env = append(os.Environ(), "KUBECONFIG="+strings.Join(files, string(os.PathListSeparator)))
	require.NoError(t, suite.Run())

	text, err := os.ReadFile(reportFile)
	require.NoError(t, err)
	var report struct{ Passed, Total int }
	require.NoError(t, yaml.Unmarshal(text, &report))
	t.Logf("%d of %d specs pass; the reports are in %s", report.Passed, report.Total, suite.Dir)
	assert.Equal(t, conformanceSpecs, report.Total)
	assert.Equal(t, conformanceSpecs, report.Passed)
}
