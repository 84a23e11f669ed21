package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/werft-capi/werft/test/lab/internal/control"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/node"
	"github.com/werft-capi/werft/test/lab/internal/rootfs"
)

// systemImage is what a new server's disk holds.
type systemImage struct {
	layers []string
	// store is a /var/lib/containerd with images in it, or empty.
	store string
}

// boot returns a plan's prepare function. It makes the disk the first time, and keeps it after that.
func (i systemImage) boot(seed node.Seed) func(context.Context, string) (node.Spec, error) {
	return func(ctx context.Context, dir string) (node.Spec, error) {
		disk := node.Layered(dir, i.layers...)
		if _, err := os.Stat(disk.ImageStore()); errors.Is(err, os.ErrNotExist) {
			if err := disk.Create(ctx, i.store); err != nil {
				return node.Spec{}, errors.Join(err, os.RemoveAll(dir))
			}
		}
		return node.Spec{Disk: disk}, seed.Write(disk.Root)
	}
}

// makeImages makes the server images. Both have containerd; the stock one also has Kubernetes.
func (d *daemon) makeImages(kubernetesVersion string) (stock, bare systemImage, err error) {
	settings, kubernetes := filepath.Join(layout.Run(), "settings"), filepath.Join(layout.Run(), "kubernetes")
	if err := errors.Join(rootfs.WriteSettings(settings), rootfs.WriteKubernetes(kubernetes, d.mirror.Release(kubernetesVersion))); err != nil {
		return stock, bare, err
	}
	bare.layers = []string{settings, rootfs.Debian()}
	stock.layers = append([]string{kubernetes}, bare.layers...)
	return stock, bare, nil
}

func containerdLayer() string { return filepath.Join(layout.Run(), "containerd") }

// addContainerd writes the layer of containerd 2, unless nodes may already be using it.
func addContainerd(_ context.Context, programs []string) (none control.None, err error) {
	if _, err := os.Stat(containerdLayer()); err == nil {
		return none, nil
	}
	partial := containerdLayer() + ".partial"
	if err := errors.Join(os.RemoveAll(partial), rootfs.WriteContainerd(partial, programs)); err != nil {
		return none, err
	}
	return none, os.Rename(partial, containerdLayer())
}

// withContainerd2 boots only after addContainerd.
func (i systemImage) withContainerd2() systemImage {
	return systemImage{layers: append([]string{containerdLayer()}, i.layers...)}
}

// ensureStore has one node pull the control plane's images, and keeps the result for all others.
// Pulling them anew would cost each node several seconds and a copy of its own in memory.
func (d *daemon) ensureStore(ctx context.Context, image systemImage, m control.Management) (string, error) {
	key := sha256.New()
	fmt.Fprintln(key, rootfs.Debian())
	for _, reference := range m.Images {
		fmt.Fprintln(key, reference, d.mirror.Digest(reference))
	}
	stores := filepath.Join(layout.Cache(), "stores")
	store := filepath.Join(stores, fmt.Sprintf("%.6x", key.Sum(nil)))
	if _, err := os.Stat(store); err == nil {
		return store, nil
	}

	script := fmt.Sprintf(`#!/bin/sh
kubeadm config images pull --kubernetes-version %s && systemctl stop containerd && touch /pulled
systemctl poweroff
`, m.KubernetesVersion)
	running, done := context.WithTimeout(ctx, bootTimeout)
	defer done()
	puller := d.newMachine("puller", plan{
		name: "puller", on: true, boots: 1, wiring: managementWiring(),
		prepare: image.boot(node.Seed{InstanceID: "puller", Hostname: "puller", UserData: script}),
		ended:   func(bool) error { done(); return nil },
	})
	if err := d.runMachine(running, puller); err != nil {
		return "", err
	}
	disk := node.Layered(puller.dir())
	if _, err := os.Stat(filepath.Join(disk.Root, "pulled")); err != nil {
		return "", fmt.Errorf("the first node could not pull Kubernetes' images; see %s and its output:\n%s", layout.DaemonLog(), tail(bootLog(disk.Root)))
	}
	return store, errors.Join(os.RemoveAll(stores), os.Mkdir(stores, 0o700), os.Rename(disk.ImageStore(), store), os.RemoveAll(disk.Dir))
}

func tail(log []byte) []byte { return log[max(0, len(log)-3000):] }
