package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/bench/link"
	"github.com/werft-capi/werft/test/bench/report"
)

const (
	resultsPath = workFolder + "/results.json"
	pagePath    = "docs/performance.md"
)

func load() (report.Results, error) {
	var results report.Results
	saved, err := os.ReadFile(resultsPath)
	if err != nil {
		return results, err
	}
	if err := json.Unmarshal(saved, &results); err != nil {
		return results, fmt.Errorf("%s is damaged, so delete it: %w", resultsPath, err)
	}
	return results, nil
}

// save keeps an outcome for publish, unless it comes from a try at another size or with profiling.
func save(outcome report.Outcome) error {
	if os.Getenv(link.EnvSize) != "" || os.Getenv(link.EnvProfile) != "" {
		return nil
	}
	results, err := load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	results.Machine = describeMachine()
	results.Add(outcome)
	encoded, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(resultsPath, encoded, 0o644)
}

func publish() error {
	results, err := load()
	if err != nil {
		return fmt.Errorf("reading the results of `make bench`: %w", err)
	}
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	filled, missing := results.Fill(string(page))
	if err := os.WriteFile(pagePath, []byte(filled), 0o644); err != nil {
		return err
	}
	if len(missing) > 0 {
		fmt.Printf("These have no result, so their tables are unchanged: %s\n", strings.Join(missing, ", "))
	}
	return nil
}

// describeMachine leaves out what the kernel does not tell.
func describeMachine() string {
	hardware := fmt.Sprintf("%d cores", runtime.NumCPU())
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
			hardware += fmt.Sprintf(" (%s, %.1f GHz)", cpus[0].ModelName, cpus[0].CPUMHz/1000)
		}
		if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			hardware += fmt.Sprintf(" and %.0f GiB", float64(*memory.MemTotalBytes)/(1<<30))
		}
	}
	software := fmt.Sprintf("%s, Kubernetes %s", strings.Replace(runtime.Version(), "go", "Go ", 1), toolchain.KubernetesVersion)
	if version, err := toolchain.Version(toolchain.CAPICore); err == nil {
		software += " and Cluster API " + version
	}
	return fmt.Sprintf("All processes shared %s, with %s.", hardware, software)
}
