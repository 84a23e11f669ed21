package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/lab/internal/control"
)

func TestChoosingKubernetes(t *testing.T) {
	const oldest, newest = toolchain.KubernetesVersion, toolchain.DefaultKubernetesVersion
	for name, c := range map[string]struct {
		readyMade           []string
		wantsNewest         bool
		running, want, says string
	}{
		"the default, if it is ready-made": {readyMade: []string{oldest, newest}, wantsNewest: true, want: newest},
		"an older one, with a notice":      {readyMade: []string{oldest}, wantsNewest: true, want: oldest, says: "Using Kubernetes " + oldest},
		"the oldest for tests":             {readyMade: []string{oldest, newest}, want: oldest},
		"the running lab's for tests":      {readyMade: []string{oldest, newest}, running: newest, want: newest},
		"the running lab's, with a notice": {
			readyMade: []string{oldest, newest}, wantsNewest: true, running: oldest, want: oldest, says: "keeps Kubernetes " + oldest,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("WERFT_KUBERNETES_DIR", fakeKubernetes(t, c.readyMade))
			var progress strings.Builder
			l := &Lab{progress: &progress, started: c.running == ""}
			got, err := l.chooseKubernetes(t.Context(), control.Status{KubernetesVersion: c.running}, Options{NewestKubernetes: c.wantsNewest})
			require.NoError(t, err)
			assert.Equal(t, c.want, got)
			assert.Contains(t, progress.String(), c.says)
			assert.Equal(t, c.says == "", progress.Len() == 0)
		})
	}
}

func fakeKubernetes(t *testing.T, versions []string) string {
	dir := t.TempDir()
	for _, version := range versions {
		require.NoError(t, os.Mkdir(filepath.Join(dir, version), 0o755))
		for program := range strings.FieldsSeq("kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubeadm kubelet kubectl") {
			require.NoError(t, os.WriteFile(filepath.Join(dir, version, program), []byte("#!/bin/sh\necho Kubernetes "+version+"\n"), 0o755))
		}
	}
	return dir
}
