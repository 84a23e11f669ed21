package daemon

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/werft-capi/werft/test/lab/internal/control"
	"github.com/werft-capi/werft/test/lab/internal/fabric"
	"github.com/werft-capi/werft/test/lab/internal/issuer"
	"github.com/werft-capi/werft/test/lab/internal/kubeconfig"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/node"
)

const bootTimeout = 10 * time.Minute

var (
	//go:embed management.sh
	managementScript string
	//go:embed slack.yaml
	slackPolicy []byte
)

func managementWiring() fabric.Wiring {
	return fabric.Wiring{Public: fabric.Public{IPv4: netip.MustParseAddr(layout.ManagementAddress)}}
}

// bootManagement starts the management cluster's node, which runs until ctx ends, and returns the
// cluster's kubeconfig.
func (d *daemon) bootManagement(ctx context.Context, image systemImage, request control.Management) ([]byte, error) {
	p := plan{
		name: layout.ManagementNode, on: true, boots: 1, wiring: managementWiring(),
		prepare: image.boot(node.Seed{InstanceID: layout.ManagementNode, Hostname: layout.ManagementNode, UserData: managementScript}),
	}
	m := d.newMachine(layout.ManagementNode, p)
	p.ended = func(reboot bool) error {
		p.on, p.boots = reboot, p.boots+1
		m.follow(p)
		return nil
	}
	m.follow(p)
	root := node.Layered(m.dir()).Root
	etc := filepath.Join(root, "etc")
	if err := writeManagementFiles(filepath.Join(etc, "werft-lab"), request); err != nil {
		return nil, err
	}
	go func() {
		if err := d.runMachine(ctx, m); err != nil {
			slog.Error("The management node did not stop", "err", err)
		}
	}()

	var status []byte
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, bootTimeout, false, func(context.Context) (bool, error) {
		status, _ = os.ReadFile(filepath.Join(etc, "werft-lab/status"))
		return len(status) > 0 || !m.wanted(), nil
	})
	if err != nil || string(status) != "0\n" {
		return nil, fmt.Errorf("the management cluster did not start; see %s and its node's output:\n%s", layout.DaemonLog(), tail(bootLog(root)))
	}
	return os.ReadFile(filepath.Join(etc, "kubernetes/admin.conf"))
}

func writeManagementFiles(dir string, request control.Management) error {
	files := map[string][]byte{
		"settings.env":         fmt.Appendf(nil, "ADDRESS=%s\nKUBERNETES_VERSION=%s\n", layout.ManagementAddress, request.KubernetesVersion),
		"manifests/slack.yaml": slackPolicy,
	}
	for _, path := range request.Manifests {
		manifest, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		files["manifests/"+filepath.Base(path)] = manifest
	}
	errs := []error{os.MkdirAll(filepath.Join(dir, "manifests"), 0o755)}
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return errors.Join(errs...)
}

// serveManagement issues the management cluster's certificates and exports its workload clusters'
// kubeconfigs, in the background and until ctx ends.
func (d *daemon) serveManagement(ctx context.Context, adminConf []byte) error {
	ctrllog.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	config, err := clientcmd.RESTConfigFromKubeConfig(adminConf)
	if err != nil {
		return err
	}
	config.QPS = -1
	c, err := issuer.Watch(ctx, config, d.resync)
	if err != nil {
		return err
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-d.dirty:
			}
			if err := errors.Join(issuer.Sync(ctx, c), d.exportKubeconfigs(ctx, c)); err != nil {
				slog.Info("Serving the management cluster again shortly", "err", err)
				time.AfterFunc(retryInterval, d.resync)
			}
		}
	}()
	return nil
}

func (d *daemon) resync() {
	select {
	case d.dirty <- struct{}{}:
	default:
	}
}

func (d *daemon) exportKubeconfigs(ctx context.Context, c client.Reader) error {
	var secrets corev1.SecretList
	if err := c.List(ctx, &secrets); err != nil {
		return err
	}
	var errs []error
	files := kubeconfig.Files(secrets.Items)
	for name, content := range files {
		local, err := kubeconfig.Localize(content, d.forwards.open)
		if err == nil {
			err = d.output.write(name, local)
		}
		errs = append(errs, err)
	}
	return errors.Join(append(errs, d.output.prune("*"+kubeconfig.Suffix, files))...)
}
