// Command bench runs the benchmarks, or with -publish writes their latest results into docs/performance.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/bench/report"
	"github.com/werft-capi/werft/test/bench/runner"
)

// workFolder holds programs, logs and results, in the checkout.
const workFolder = "bin/bench"

func main() {
	pattern := flag.String("run", "", "Run only the scenarios whose names match this regular expression.")
	publishing := flag.Bool("publish", false, "Run nothing, and write the latest results into "+pagePath+".")
	flag.Parse()

	root, err := toolchain.Root()
	if err == nil {
		err = os.Chdir(root)
	}
	passed := true
	switch {
	case err != nil:
	case *publishing:
		err = publish()
	default:
		passed, err = measure(root, *pattern)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
	}
	if err != nil || !passed {
		os.Exit(1)
	}
}

func measure(root, pattern string) (passed bool, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	chosen, err := choose(pattern)
	if err != nil {
		return false, err
	}
	start := time.Now()
	var jobs []runner.Job
	var broken []report.Outcome
	for _, s := range chosen {
		log, err := s.createLog()
		if err != nil {
			return false, err
		}
		defer log.Close()
		program, err := s.compile(ctx, root, log)
		if err != nil {
			outcome := report.Outcome{Scenario: s.Name, Failure: "it does not compile: see " + s.logPath()}
			broken = append(broken, outcome)
			keep(ctx, outcome)
			continue
		}
		command := []string{program, "-test.v", "-test.run=^Test" + s.Name + "$"}
		jobs = append(jobs, runner.Job{Name: s.Name, Command: command, Dir: s.Package, Log: log, Turn: s.Turn, Patience: s.Patience})
	}

	fmt.Printf("Running %d scenarios. Their logs are in %s/logs.\n", len(jobs), workFolder)
	outcomes := runner.Run(ctx, jobs, func(o report.Outcome) {
		fmt.Printf("\n%s ended after %s.\n", o.Scenario, time.Since(start).Round(time.Second))
		_ = report.Print(os.Stdout, o) // The last table fails in the same way.
		if o.Failure != "" {
			fmt.Println("See", scenario{Name: o.Scenario}.logPath())
		}
		keep(ctx, o)
	})

	outcomes = slices.Concat(outcomes, broken)
	if len(outcomes) > 1 || len(broken) > 0 {
		fmt.Printf("\nAll figures. %s\n", describeMachine())
		err = report.Print(os.Stdout, outcomes...)
	}
	line, passed := report.Summarize(outcomes)
	fmt.Printf("\n%s, in %s\n", line, time.Since(start).Round(time.Second))
	return passed, err
}

// keep saves an outcome, unless the run was interrupted: that says nothing against a scenario's last figures.
func keep(ctx context.Context, outcome report.Outcome) {
	if ctx.Err() != nil {
		return
	}
	if err := save(outcome); err != nil {
		fmt.Fprintln(os.Stderr, "bench: saving the results:", err)
	}
}

func choose(pattern string) ([]scenario, error) {
	matcher, err := regexp.Compile("(?i)" + pattern)
	if err != nil {
		return nil, fmt.Errorf("RUN is no regular expression: %w", err)
	}
	var chosen []scenario
	var names []string
	for _, s := range scenarios {
		names = append(names, s.Name)
		named := strings.Contains(strings.ToLower(pattern), strings.ToLower(s.Name))
		if matcher.MatchString(s.Name) && (named || !s.OnlyByName) {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("RUN=%s matches none of %s", pattern, strings.Join(names, ", "))
	}
	return chosen, nil
}

func (s scenario) logPath() string {
	return filepath.Join(workFolder, "logs", "Test"+s.Name, "scenario.log")
}

// createLog also removes the logs and profiles of the scenario's last run.
func (s scenario) createLog() (*os.File, error) {
	dir := filepath.Dir(s.logPath())
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return os.Create(s.logPath())
}

// compile returns the test binary of the scenario's package. go leaves one that is up to date alone.
func (s scenario) compile(ctx context.Context, root string, log *os.File) (string, error) {
	program := filepath.Join(root, workFolder, strings.ReplaceAll(s.Package, "/", "-")+".test")
	cmd := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-tags=bench", "-ldflags=-s -w", "-o", program, "./"+s.Package)
	cmd.Stdout, cmd.Stderr = log, log
	return program, cmd.Run()
}
