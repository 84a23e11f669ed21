// Command toolpath prints the path of each pinned tool that it is given, building it first if need be.
// For kubernetes or kubernetes@VERSION it prints the folder that holds the Kubernetes programs,
// and for kubernetes-source or kubernetes-source@VERSION that of a build from source.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/werft-capi/werft/hack/toolchain"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintf(os.Stderr, "usage: toolpath TOOL...\ntools: kubernetes[@VERSION], kubernetes-source[@VERSION] and %v\n", toolchain.Tools())
		os.Exit(2)
	}
	for _, arg := range os.Args[1:] {
		path, err := locate(context.Background(), arg)
		if err != nil {
			fmt.Fprintln(os.Stderr, "toolpath:", err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}

func locate(ctx context.Context, arg string) (string, error) {
	switch name, version, _ := strings.Cut(arg, "@"); name {
	case "kubernetes":
		return toolchain.Kubernetes(ctx, cmp.Or(version, toolchain.KubernetesVersion))
	case "kubernetes-source":
		return toolchain.KubernetesFromSource(ctx, cmp.Or(version, toolchain.DefaultKubernetesVersion))
	default:
		return toolchain.Path(ctx, toolchain.Tool(arg))
	}
}
