//go:build linux

package main

import (
	"context"
	"fmt"
	"os"

	"github.com/werft-capi/werft/test/lab"
)

const whatNextWithMesh = `
The clusters east and west are connected. Try:

  source .lab/env
  kubectl get headscales,clustermeshes,clustermeshmembers
  kubectl --kubeconfig .lab/west.kubeconfig run server --image ` + lab.BusyboxImage + ` -- sleep 3600
  kubectl --kubeconfig .lab/west.kubeconfig get pod server -o wide
  kubectl --kubeconfig .lab/east.kubeconfig run client --image ` + lab.BusyboxImage + ` --rm -i --restart Never -- ping -c 3 ITS_ADDRESS

Run "make up MESH=1" again after changing a provider, and "make down" when you are done.
`

func upMesh(ctx context.Context) error {
	l, err := lab.Start(ctx, lab.Options{Progress: os.Stdout, NewestKubernetes: true, Mesh: true})
	if err != nil {
		return err
	}
	if err := l.EnsureMeshDemo(ctx); err != nil {
		return err
	}
	fmt.Print(whatNextWithMesh)
	return nil
}
