// Command hetznersim serves the simulated Cloud and Robot APIs until it is
// interrupted. It prints the environment that points a client at it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/werft-capi/werft/test/hetznersim"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "hetznersim:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var opts hetznersim.Options
	flags := flag.NewFlagSet("hetznersim", flag.ContinueOnError)
	flags.StringVar(&opts.Listen, "listen", "127.0.0.1:0", "address to serve on; the control API has no authentication")
	flags.DurationVar(&opts.Timing.Action, "action-time", time.Second, "how long an action takes")
	flags.DurationVar(&opts.Timing.CreateServer, "create-time", 15*time.Second, "how long creating a server takes")
	flags.IntVar(&opts.RateLimit.Limit, "rate-limit", 3600, "size of each project's request budget")
	flags.DurationVar(&opts.RateLimit.Refill, "refill-time", time.Second, "time in which one request is given back")
	robotServers := flags.Uint("robot-servers", 0, "number of dedicated servers in the Robot account")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: there are only flags, see -help", flags.Arg(0))
	}
	sim, err := hetznersim.Start(opts)
	if err != nil {
		return err
	}
	defer sim.Close()
	for range *robotServers {
		if _, err := sim.AddRobotServer(hetznersim.RobotServer{}); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(out, "export HETZNERSIM_URL=%s HCLOUD_ENDPOINT=%s HCLOUD_TOKEN=%s ROBOT_ENDPOINT=%s ROBOT_USER='%s' ROBOT_PASSWORD=%s\n",
		sim.URL(), sim.CloudEndpoint(), hetznersim.DefaultToken, sim.RobotEndpoint(), hetznersim.DefaultRobotUser, hetznersim.DefaultRobotPassword)
	if err == nil {
		<-ctx.Done()
	}
	return err
}
