package userdata_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/test/cloudinit"
)

type outcome struct {
	output           string
	success, failure string
	status           int
}

// boot runs a script in a temporary folder, with a kubeadm that only exits.
func boot(t *testing.T, shell, script, kubeadmStatus string) outcome {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubeadm.yml"), nil, 0o600))
	script = strings.NewReplacer("/run/cluster-api", dir, "mv /etc/kubeadm.yml /tmp/", "rm "+dir+"/kubeadm.yml").Replace(script)
	command := exec.CommandContext(t.Context(), shell, "-c", "kubeadm() { echo kubeadm; return "+kubeadmStatus+"; }\n"+script)
	output, _ := command.CombinedOutput()
	read := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		return strings.TrimSpace(string(content))
	}
	return outcome{
		output:  strings.Join(strings.Fields(string(output)), " "),
		success: read("bootstrap-success.complete"), failure: read("bootstrap-failure"),
		status: command.ProcessState.ExitCode(),
	}
}

func TestHowABootEnds(t *testing.T) {
	t.Parallel()
	succeeded := outcome{output: "kubeadm post", success: "success"}
	cases := []struct {
		name                  string
		pre, post             []string
		stop                  bool
		kubeadm               string
		cloudConfig, ignition outcome
	}{
		{name: "all goes well", post: []string{"echo post"}, kubeadm: "0", cloudConfig: succeeded, ignition: succeeded},
		{
			name: "kubeadm fails last", kubeadm: "3",
			cloudConfig: outcome{output: "kubeadm", failure: "kubeadm: exit status 3", status: 3},
			ignition:    outcome{output: "kubeadm", failure: "kubeadm: exit status 3", status: 3},
		},
		{
			name: "kubeadm fails before post commands", pre: []string{"set +e"}, post: []string{"echo post"}, kubeadm: "3",
			cloudConfig: outcome{output: "kubeadm post", failure: "kubeadm: exit status 3"},
			ignition:    outcome{output: "kubeadm", failure: "kubeadm: exit status 3", status: 3},
		},
		{
			name: "a pre command fails", pre: []string{"false"}, post: []string{"echo post"}, kubeadm: "0",
			cloudConfig: succeeded,
			ignition:    outcome{failure: "preKubeadmCommands: exit status 1", status: 1},
		},
		{
			name: "a pre command fails and that is to stop the boot", stop: true, pre: []string{"true", "(exit 7) && echo no", "echo no"}, kubeadm: "0",
			cloudConfig: outcome{failure: "preKubeadmCommands[1]: exit status 7", status: 7},
			ignition:    outcome{failure: "preKubeadmCommands[1]: exit status 7", status: 7},
		},
		{
			name: "a pre command exits by itself", stop: true, pre: []string{"(exit 9) || exit"}, kubeadm: "0",
			cloudConfig: outcome{failure: "preKubeadmCommands[0]: exit status 9", status: 9},
			ignition:    outcome{failure: "preKubeadmCommands[0]: exit status 9", status: 9},
		},
		{
			name: "commands share one shell", stop: true, pre: []string{"A=post # remark", "cat <<EOF >/dev/null\nx\nEOF"}, post: []string{"echo $A"}, kubeadm: "0",
			cloudConfig: succeeded, ignition: succeeded,
		},
	}
	var documents, ignitionScripts []string
	for _, tc := range cases {
		in := worker(spec{PreKubeadmCommands: tc.pre, PostKubeadmCommands: tc.post})
		in.StopOnPreCommandFailure = tc.stop
		documents = append(documents, render(t, in))
		in.Spec.Format = bootstrapv1.Ignition
		_, contents := parseIgnition(t, render(t, in))
		ignitionScripts = append(ignitionScripts, contents["/etc/kubeadm.sh"])
	}
	for i, result := range cloudinit.Validate(t, documents...) {
		t.Run(cases[i].name, func(t *testing.T) {
			require.Empty(t, result.Error+result.SchemaError)
			assert.Equal(t, cases[i].cloudConfig, boot(t, "sh", result.Script, cases[i].kubeadm))
			assert.Equal(t, cases[i].ignition, boot(t, "bash", ignitionScripts[i], cases[i].kubeadm))
		})
	}
}
