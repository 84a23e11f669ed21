package userdata

import (
	"fmt"
	"strconv"
)

// Both formats run all commands as one shell script, so that a variable or a
// directory set by one command holds for the next. The lines below go between
// the user's commands and never wrap them.
const (
	// The trap also covers a command that leaves the script by exit or set -e.
	trapPreCommands = `trap 'werft_status=$?; [ -z "$werft_step" ] || echo "$werft_step: exit status $werft_status" > ` + FailureFile + `' EXIT`
	// set -e would not do: it overlooks the left side of "a && b".
	exitIfFailed = `(exit $?) || exit`

	markSuccess = `echo success > ` + SuccessFile
	// The subshell hands kubeadm's status on, for cloud-init or systemd to report.
	markFailure = `{ werft_status=$?; echo "kubeadm: exit status $werft_status" > ` + FailureFile + `; (exit $werft_status); }`
)

// kubeadmCommand runs kubeadm and leaves exactly one of the two markers.
func kubeadmCommand(in Input, configPath string) string {
	command := "kubeadm join --config " + configPath
	if in.Role == Init {
		command = "kubeadm init --config " + configPath
	}
	if in.Spec.Verbosity != nil {
		command += " --v " + strconv.Itoa(int(*in.Spec.Verbosity))
	}
	return command + " && " + markSuccess + " || " + markFailure
}

// watchedPreCommands returns the pre commands, with lines that record which of
// them ended the script.
func watchedPreCommands(in Input) []string {
	if len(in.Spec.PreKubeadmCommands) == 0 {
		return nil
	}
	if !in.StopOnPreCommandFailure {
		// An entry may be half of a construct, so nothing goes between two.
		lines := append([]string{trapPreCommands, "werft_step=preKubeadmCommands"}, in.Spec.PreKubeadmCommands...)
		return append(lines, "werft_step=")
	}
	lines := []string{trapPreCommands}
	for i, command := range in.Spec.PreKubeadmCommands {
		lines = append(lines, fmt.Sprintf("werft_step='preKubeadmCommands[%d]'", i), command, exitIfFailed)
	}
	return append(lines, "werft_step=")
}
