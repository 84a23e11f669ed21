//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/werft-capi/werft/test/lab"
	"github.com/werft-capi/werft/test/lab/internal/control"
	"github.com/werft-capi/werft/test/lab/internal/kubeconfig"
	"github.com/werft-capi/werft/test/lab/internal/node"
)

const whatNext = `
The cluster demo is ready. Try:

  source .lab/env
  clusterctl describe cluster demo
  kubectl get hetznerclusters,hcloudmachines
  kubectl --kubeconfig .lab/demo.kubeconfig get nodes -o wide
  kubectl scale machinedeployment demo-md-0 --replicas 3
  kubectl get hetznerbaremetalhosts
  bin/lab status

Run "make up" again after changing a provider, and "make down" when you are done.
`

func up(ctx context.Context) error {
	l, err := lab.Start(ctx, lab.Options{Progress: os.Stdout, NewestKubernetes: true})
	if err != nil {
		return err
	}
	if err := l.EnsureDemo(ctx); err != nil {
		return err
	}
	if err := l.EnsureSpareHosts(ctx); err != nil {
		return err
	}
	fmt.Print(whatNext)
	return nil
}

func down(ctx context.Context) error {
	if err := lab.Down(ctx); err != nil {
		return err
	}
	fmt.Println("Nothing of the lab is left but its caches.")
	return nil
}

func status(ctx context.Context) error {
	state, err := control.GetStatus.Do(ctx, control.None{})
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NODE\tADDRESS\tRUNNING\tBOOTS")
	for _, n := range state.Nodes {
		fmt.Fprintf(table, "%s\t%s\t%t\t%d\n", n.Name, n.Address, n.Running, n.Boots)
	}
	return table.Flush()
}

func findNode(ctx context.Context, name string) (control.Node, error) {
	state, err := control.GetStatus.Do(ctx, control.None{})
	if err != nil {
		return control.Node{}, err
	}
	i := slices.IndexFunc(state.Nodes, func(n control.Node) bool { return n.Name == name })
	if i < 0 {
		return control.Node{}, fmt.Errorf("the lab has no node %q: `bin/lab status` lists them", name)
	}
	return state.Nodes[i], nil
}

// execute enters the node itself, and not through the daemon, so that the command has the terminal.
func execute(ctx context.Context, name string, argv []string) error {
	n, err := findNode(ctx, name)
	if err != nil {
		return err
	}
	if len(argv) > 0 && argv[0] == "--" {
		argv = argv[1:]
	}
	switch {
	case n.Virtual && n.Running:
		return executeVirtual(ctx, n, argv)
	case n.PID == 0:
		return fmt.Errorf("node %s is off, hung or still starting", name)
	}
	if len(argv) == 0 {
		argv = []string{"bash"}
	}
	// Ctrl-C is the command's to handle.
	ctx = context.WithoutCancel(ctx)
	inNode := node.Command(ctx, n.PID, argv...)
	cmd := lab.AsRoot(ctx, slices.Concat([]string{"env", "-i"}, inNode.Env, inNode.Args)...)
	cmd.Stdin = os.Stdin
	return cmd.Run()
}

func logs(ctx context.Context, name string, unit []string) error {
	n, err := findNode(ctx, name)
	if err != nil {
		return err
	}
	// The console has cloud-init's output too, and can be read whatever state the machine is in.
	if n.Virtual && len(unit) == 0 {
		console, err := control.Console.Do(ctx, name)
		if err == nil {
			_, err = os.Stdout.Write(console)
		}
		return err
	}
	argv := []string{"cat", "/var/log/cloud-init-output.log"}
	if len(unit) > 0 {
		argv = []string{"journalctl", "--no-pager", "--unit", unit[0]}
	}
	result, err := control.Exec.Do(ctx, control.Command{Node: name, Argv: argv})
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(result.Output)
	return err
}

func localize(ctx context.Context) error {
	original, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	local, err := kubeconfig.Localize(original, func(address string) (string, error) { return control.Forward.Do(ctx, address) })
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(local)
	return err
}
