package controller_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/firstkey"
	"github.com/werft-capi/werft/test/headscaletest"
)

// pod does a kubelet's work for a Headscale's StatefulSet: it lays out the volumes in a folder, and runs the real
// Headscale with the rendered arguments and configuration, and the real sidecar under the rendered account.
type pod struct {
	w      *world
	set    *appsv1.StatefulSet
	dir    string
	socket string
	// kill ends both containers as a crash would.
	kill func()
}

// shortTempDir leaves room for a socket's name, which t.TempDir may not.
func (w *world) shortTempDir() string {
	dir, err := os.MkdirTemp("", "hs")
	require.NoError(w, err)
	w.Cleanup(func() { assert.NoError(w, os.RemoveAll(dir)) })
	return dir
}

func (w *world) newHeadscale() *meshv1.Headscale {
	return &meshv1.Headscale{ObjectMeta: w.meta("hs"), Spec: meshv1.HeadscaleSpec{
		URL: "https://headscale.invalid", Server: &meshv1.Server{Version: "v0.29.2"},
	}}
}

// runHeadscale creates h, runs its pod, and waits until it is ready.
func (w *world) runHeadscale(h *meshv1.Headscale) *pod {
	w.Helper()
	w.Create(h)
	p := w.runPod(h)
	w.awaitReady(h)
	return p
}

func (w *world) runPod(h *meshv1.Headscale) *pod {
	p := &pod{w: w, set: &appsv1.StatefulSet{ObjectMeta: w.meta(h.Name)}, dir: w.shortTempDir(), kill: func() {}}
	w.Cleanup(func() { p.kill() })
	p.restart()
	return p
}

// restart runs what the StatefulSet now says, on the same volumes.
func (p *pod) restart() {
	w := p.w
	w.Helper()
	p.kill()
	w.eventually(func(c *assert.CollectT) { assert.NoError(c, w.Reread(p.set)) })
	spec := p.set.Spec.Template.Spec
	paths := p.mount(spec)
	server, err := headscaletest.Start(w.Context(), w.wire.backend, strings.Fields(paths.Replace(strings.Join(spec.Containers[0].Args, " "))))
	require.NoError(w, err)

	sidecar := &firstkey.Sidecar{Interval: tick, Clock: w}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&sidecar.Socket, "socket", "", "")
	flags.StringVar(&sidecar.SecretName, "secret", "", "")
	namespace := flags.String("namespace", "", "")
	require.NoError(w, flags.Parse(spec.Containers[1].Args))
	sidecar.Socket = paths.Replace(sidecar.Socket)
	config := rest.CopyConfig(env.Config)
	config.Impersonate.UserName = fmt.Sprintf("system:serviceaccount:%s:%s", w.namespace, spec.ServiceAccountName)
	sidecar.Secrets = corev1client.NewForConfigOrDie(config).Secrets(*namespace)

	ctx, cancel := context.WithCancel(logr.NewContext(w.Context(), logr.Discard()))
	var running sync.WaitGroup
	running.Go(func() { sidecar.Run(ctx) })
	p.socket, p.kill = sidecar.Socket, func() {
		cancel()
		running.Wait()
		server.Kill()
	}
	p.reportRolledOut()
}

func (p *pod) reportRolledOut() {
	before := read(p.w, p.set).DeepCopy()
	p.set.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: p.set.Generation, Replicas: 1, ReadyReplicas: 1, UpdatedReplicas: 1, CollisionCount: before.Status.CollisionCount,
	}
	require.NoError(p.w, env.Client.Status().Patch(p.w.Context(), p.set, client.MergeFrom(before)))
}

// mount fills the volumes, and returns what turns a path in the container into one on this machine.
func (p *pod) mount(spec corev1.PodSpec) *strings.Replacer {
	var pairs []string
	for _, mount := range spec.Containers[0].VolumeMounts {
		pairs = append(pairs, mount.MountPath+"/", filepath.Join(p.dir, mount.Name)+"/")
	}
	paths := strings.NewReplacer(pairs...)
	for _, volume := range spec.Volumes {
		files := map[string][]byte{}
		if source := volume.ConfigMap; source != nil {
			for name, text := range read(p.w, &corev1.ConfigMap{ObjectMeta: p.w.meta(source.Name)}).Data {
				files[name] = []byte(paths.Replace(text))
			}
		} else if source := volume.Secret; source != nil {
			files = read(p.w, &corev1.Secret{ObjectMeta: p.w.meta(source.SecretName)}).Data
		}
		require.NoError(p.w, os.MkdirAll(filepath.Join(p.dir, volume.Name), 0o700))
		for name, content := range files {
			require.NoError(p.w, os.WriteFile(filepath.Join(p.dir, volume.Name, name), content, 0o600))
		}
	}
	return paths
}

// loseData restarts the pod on an empty volume.
func (p *pod) loseData() {
	p.kill()
	require.NoError(p.w, os.RemoveAll(filepath.Join(p.dir, "data")))
	p.restart()
}

func (p *pod) admin() admin { return p.w.admin(p.socket) }

// runExternal runs a server as a user would, and returns a Headscale for it that is yet to be created.
func (w *world) runExternal(settings ...string) (*meshv1.Headscale, admin) {
	w.Helper()
	args, socket, err := headscaletest.Standalone(w.shortTempDir())
	require.NoError(w, err)
	server, err := headscaletest.Start(w.Context(), w.wire.backend, args, settings...)
	require.NoError(w, err)
	w.Cleanup(server.Kill)
	key, err := firstkey.CreateOnSocket(w.Context(), socket, time.Now().Add(time.Hour))
	require.NoError(w, err)
	// As an editor on Windows would save it.
	w.Create(&corev1.Secret{ObjectMeta: w.meta("theirs"), StringData: map[string]string{meshv1.APIKeyField: "\ufeff" + key + "\r\n"}})
	return &meshv1.Headscale{ObjectMeta: w.meta("hs"), Spec: meshv1.HeadscaleSpec{
		URL:      "https://headscale.invalid",
		External: &meshv1.ExternalServer{SecretRef: meshv1.LocalReference{Name: "theirs"}, APIURL: meshv1.ServerURL(w.wire.proxy.URL)},
	}}, w.admin(socket)
}
