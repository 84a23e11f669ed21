package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/lab/internal/layout"
)

// LocalizeCommand is the part of the lab command that makes a kubeconfig usable from the host.
const LocalizeCommand = "localize"

// scriptHeader sends all but loopback traffic through the lab's proxy. A kubeconfig that names an
// address in the lab then works, and nothing is dialled outside the machine.
const scriptHeader = `#!/bin/sh
export HTTPS_PROXY=%[1]s HTTP_PROXY=%[1]s
unset NO_PROXY no_proxy
`

// clusterctlScript is needed because clusterctl reads no variable for its configuration file, and
// because the addresses that it puts into a provider's Deployment must be those inside the lab.
// A kubeconfig that it prints is localized, since other programs than the lab's kubectl may get it.
const clusterctlScript = `export CLUSTERCTL_DISABLE_VERSIONCHECK=true HCLOUD_ENDPOINT=%[1]s ROBOT_ENDPOINT=%[2]s
export HCLOUD_METADATA_ADDRESSES=` + layout.MetadataIPv4 + "," + layout.MetadataIPv6 + `
case " $* " in
*" --help "* | *" -h "* | " help "* | " __complete"*) ;;
*" get kubeconfig "* | *" get "*" kubeconfig "*)
	kubeconfig=$(%[3]s --config "$CLUSTERCTL_CONFIG" "$@") || exit
	printf '%%s\n' "$kubeconfig" | %[4]s ` + LocalizeCommand + `
	exit
	;;
esac
exec %[3]s --config "$CLUSTERCTL_CONFIG" "$@"
`

// programs holds the paths of what the scripts in .lab/bin run.
type programs struct {
	clusterctl, kubectl, lab string
}

func (l *Lab) writePrograms(ctx context.Context, proxyURL string) error {
	clusterctl, err := toolchain.Path(ctx, toolchain.Clusterctl)
	if err != nil {
		return err
	}
	kubernetes, err := toolchain.Kubernetes(ctx, l.KubernetesVersion)
	if err != nil {
		return err
	}
	command, err := labCommand(ctx)
	if err != nil {
		return err
	}
	found := programs{clusterctl: clusterctl, kubectl: filepath.Join(kubernetes, "kubectl"), lab: command}
	return found.writeScripts(filepath.Join(l.dir, "bin"), proxyURL)
}

func (p programs) writeScripts(bin, proxyURL string) error {
	header, simulator := fmt.Sprintf(scriptHeader, quote(proxyURL)), "http://"+layout.SimulatorTCP
	clusterctl := fmt.Sprintf(clusterctlScript, simulator+hetznersim.CloudPath, simulator+hetznersim.RobotPath, quote(p.clusterctl), quote(p.lab))
	kubectl := fmt.Sprintf("exec %s \"$@\"\n", quote(p.kubectl))
	return errors.Join(
		os.RemoveAll(bin), os.MkdirAll(bin, 0o755),
		os.WriteFile(filepath.Join(bin, "clusterctl"), []byte(header+clusterctl), 0o755),
		os.WriteFile(filepath.Join(bin, "kubectl"), []byte(header+kubectl), 0o755),
	)
}
