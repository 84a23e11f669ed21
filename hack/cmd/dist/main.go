// Command dist builds the images and the clusterctl repository, and can push the images.
// `make dist` and `make push` run it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/werft-capi/werft/hack/dist"
)

func main() {
	opts := dist.Options{Progress: os.Stdout}
	flag.StringVar(&opts.Dir, "dir", "", "folder to write (default dist in the checkout)")
	flag.StringVar(&opts.Registry, "registry", "", "host and optional path of the images (default "+dist.DefaultRegistry+")")
	archs := flag.String("arch", "", "architectures, separated by commas (default this machine's)")
	push := flag.Bool("push", false, "also push the images")
	flag.Parse()
	opts.Archs = strings.Fields(strings.ReplaceAll(*archs, ",", " "))

	if err := run(opts, *push); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(opts dist.Options, push bool) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: -help lists the flags", flag.Arg(0))
	}
	if push && opts.Registry == "" {
		return errors.New("name a registry to push to: make push REGISTRY=registry.example.com/team")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	release, err := dist.Build(ctx, opts)
	if err != nil {
		return err
	}
	if push {
		if err := release.Push(ctx, opts.Progress); err != nil {
			return err
		}
	}
	fmt.Println("wrote", filepath.Join(release.Dir, dist.ClusterctlConfig), "for clusterctl --config")
	return nil
}
