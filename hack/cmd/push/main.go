// Command push uploads the images of an unpacked release to a registry, and points the release's
// clusterctl configuration at them. It ships in the release's archive.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/werft-capi/werft/hack/dist"
)

func main() {
	opts := dist.PushOptions{Progress: os.Stdout}
	dir := flag.String("dir", ".", "folder of the release")
	flag.BoolVar(&opts.Replace, "replace", false, "overwrite tags that hold other images")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: push [-replace] registry.example.com/team")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	opts.Registry = flag.Arg(0)

	if err := run(*dir, opts); err != nil {
		fmt.Fprintln(os.Stderr, "push:", err)
		os.Exit(1)
	}
}

func run(dir string, opts dist.PushOptions) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	release, err := dist.Load(dir)
	if err != nil {
		return err
	}
	if err := release.Push(ctx, opts); err != nil {
		return err
	}
	fmt.Println("wrote", filepath.Join(release.Dir, dist.ClusterctlConfig), "for clusterctl --config")
	return nil
}
