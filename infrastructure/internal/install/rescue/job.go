package rescue

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
)

// JobDir is the folder of a job, and so its identity: a job runs at most once in a boot. All are in memory.
type JobDir string

// The jobs.
const (
	PreProvisionJob JobDir = "/root/werft/pre-provision"
	InstallJob      JobDir = "/root/werft/install"
	WipeJob         JobDir = "/root/werft/wipe"
	CleanJob        JobDir = "/run/werft/clean"
)

// Job is work that runs detached on a host, so that it outlives a connection and the manager.
type Job struct {
	dir    JobDir
	bootID string
	// disks are the names of those that it writes to.
	disks []string
	// files go into the job's folder. Those under secret/ are removed when it ends.
	files map[string]string
}

func newJob(dir JobDir, bootID string, scripts ...string) Job {
	return Job{dir: dir, bootID: bootID, files: map[string]string{"run": script(scripts...), "boot": bootID}}
}

// archive ends with the file "complete", by which the host knows that it got all.
func (j Job) archive() ([]byte, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, name := range append(slices.Sorted(maps.Keys(j.files)), "complete") {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o700, Size: int64(len(j.files[name]))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(j.files[name])); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}

// Start starts the job, unless it has been started in this boot.
func (s *Session) Start(ctx context.Context, job Job) error {
	archive, err := job.archive()
	if err != nil {
		return fmt.Errorf("packing job %s: %w", job.dir, err)
	}
	if _, err := s.run(ctx, "job-start", archive, string(job.dir), job.bootID); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Started a job on the server", "job", path.Base(string(job.dir)), "bootID", job.bootID, "disks", job.disks)
	return nil
}

// Cancel ends a job, if it runs, and removes its secrets.
func (s *Session) Cancel(ctx context.Context, dir JobDir) error {
	_, err := s.run(ctx, "job-cancel", nil, string(dir))
	return err
}

// JobState says how far a job has come.
type JobState int

// The states of a job.
const (
	NotStarted JobState = iota
	Running
	Succeeded
	Failed
)

// JobStatus describes a job.
type JobStatus struct {
	State JobState
	// Stage says in words what it is doing.
	Stage string
	// Message is what an image command last wrote to /root/output.json. It may hold secrets.
	Message Log
	// Writing says that the job has passed its last check, and erased the disks that it was to erase first.
	Writing bool
	// Killed says that it failed by being cancelled or killed.
	Killed bool
	// HostKeys are the fingerprints of the installed system's host keys.
	HostKeys []string
	// Log is the end of the output of a job that has ended.
	Log Log
}

// Status reads a job's status.
func (s *Session) Status(ctx context.Context, dir JobDir) (JobStatus, error) {
	reply, err := s.run(ctx, "job-status", nil, string(dir))
	if err != nil {
		return JobStatus{}, err
	}
	report := parseAnswer(strings.Join(reply["report"], "\n"))
	status := JobStatus{Stage: reply.first("stage"), Writing: report.has("writing"), HostKeys: fingerprints(report["hostkey"]), Log: reply["log"]}
	switch exit := reply.first("exit"); {
	case reply.has("running"):
		status.State = Running
	case exit == "0":
		status.State = Succeeded
	case exit == "-1":
		status.State, status.Killed, status.Log = Failed, true, append(status.Log, "the job was killed")
	case exit != "":
		status.State = Failed
	}
	var output struct{ Message string }
	if json.Unmarshal([]byte(reply.first("output")), &output) == nil && output.Message != "" {
		status.Message = strings.Split(output.Message, "\n")
	}
	return status, nil
}
