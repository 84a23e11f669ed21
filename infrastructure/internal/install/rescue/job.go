package rescue

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/usertext"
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
	dir JobDir
	// disks are the names of those that it writes to.
	disks []string
	// files go into the job's folder. Those under secret/ are removed when it ends.
	files map[string]string
}

func newJob(dir JobDir, bootID string, scripts ...string) Job {
	return Job{dir: dir, files: map[string]string{"run": script(scripts...), "boot": bootID}}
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
	if _, err := s.run(ctx, "job-start", archive, string(job.dir), job.files["boot"]); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Started a job on the server", "job", path.Base(string(job.dir)), "disks", job.disks)
	return nil
}

// Cancel ends a job, if it runs, and removes its secrets.
func (s *Session) Cancel(ctx context.Context, dir JobDir) error {
	return s.exec(ctx, "job-cancel", string(dir))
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

// Permit says which disks a job may write to. The job checks all of it again just before its first write.
type Permit struct {
	// Inventory ties the permit to the boot of the rescue system in which it was read.
	Inventory Inventory
	// Targets are installed on.
	Targets []infrav1.Disk
	// Erased are erased, before any install.
	Erased []infrav1.Disk
}

// Kept returns the disks that are to stay as they are.
func (p Permit) Kept() []infrav1.Disk {
	written := slices.Concat(p.Targets, p.Erased)
	return slices.DeleteFunc(slices.Clone(p.Inventory.Disks), func(disk infrav1.Disk) bool { return slices.Contains(written, disk) })
}

func (p Permit) job(dir JobDir, name string) Job {
	job := newJob(dir, p.Inventory.bootID, "writing", name)
	job.disks = diskArgs("", slices.Concat(p.Targets, p.Erased))
	job.files["targets"], job.files["erased"] = p.facts(p.Targets), p.facts(p.Erased)
	return job
}

func (p Permit) facts(disks []infrav1.Disk) string {
	var lines strings.Builder
	for _, disk := range disks {
		lines.WriteString(p.Inventory.facts[disk.Name] + "\n")
	}
	return lines.String()
}

// Image is an archive for installimage.
type Image struct {
	// Path is where it is in the rescue system, or is to be downloaded to.
	Path string
	// URL is empty if there is nothing to download.
	URL string
	// Authorization is the value of that header, if the download needs it.
	Authorization string
	// Checksums are such as sha256:<hex>, in lower case. All must match.
	Checksums []string
}

// DownloadPath returns the Path for an image that is downloaded as a file of that name.
func DownloadPath(name string) string { return string(InstallJob) + "/" + name }

// System is what makes an image one machine's.
type System struct {
	Claim             string
	Hostname          string
	BootstrapData     []byte
	PostInstallScript string
	// AuthorizedKey may be nil.
	AuthorizedKey ssh.PublicKey
	// RescueKey is taken out of the authorized keys, into which installimage copies it.
	RescueKey ssh.PublicKey
}

// InstallImage returns the job that installs image with installimage and its configuration.
func InstallImage(permit Permit, config string, image Image, system System) Job {
	job := permit.job(InstallJob, "installimage")
	job.files["config"], job.files["image"], job.files["claim"] = config, image.Path, system.Claim
	job.files["secret/post-install"] = renderPostInstall(system)
	job.files["checksums"] = ""
	for _, checksum := range image.Checksums {
		job.files["checksums"] += strings.Replace(checksum, ":", " ", 1) + "\n"
	}
	if image.URL == "" {
		return job
	}
	job.files["protocols"] = "https"
	if strings.HasPrefix(image.URL, "http:") {
		job.files["protocols"] = "https,http"
	}
	job.files["secret/download"] = curlOption("url", image.URL)
	if image.Authorization != "" {
		job.files["secret/download"] += curlOption("header", "Authorization: "+image.Authorization)
	}
	return job
}

var curlEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)

func curlOption(name, value string) string {
	return name + ` = "` + curlEscapes.Replace(value) + "\"\n"
}

func renderPostInstall(system System) string {
	var text strings.Builder
	text.WriteString("#!/bin/bash\n")
	set := func(name, value string) {
		fmt.Fprintf(&text, "%s=%s\n", name, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	set("claim", system.Claim)
	set("user_script", usertext.Lines(system.PostInstallScript))
	set("user_data", string(system.BootstrapData))
	set("meta_data", "instance-id: "+strconv.Quote(system.Claim)+"\nlocal-hostname: "+strconv.Quote(system.Hostname)+"\n")
	set("authorized_key", authorizedLine(system.AuthorizedKey))
	set("rescue_key", authorizedLine(system.RescueKey))
	return text.String() + script("post-install")
}

// ImageCommand is a user's program that installs an image.
type ImageCommand struct {
	Program       []byte
	URL           string
	RegistryToken string
	// ByWWN names the disks to it by WWN, not as in sda.
	ByWWN bool
}

// InstallByCommand returns the job that installs with a user's program.
func InstallByCommand(permit Permit, command ImageCommand, system System) Job {
	devices := make([]string, len(permit.Targets))
	for i, disk := range permit.Targets {
		devices[i] = disk.Name
		if command.ByWWN {
			devices[i] = disk.WWN
		}
	}
	job := permit.job(InstallJob, "image-command")
	job.files["command"], job.files["hostname"] = usertext.Program(command.Program), system.Hostname
	job.files["devices"] = strings.Join(devices, " ")
	job.files["secret/url"], job.files["secret/registry-token"] = command.URL, command.RegistryToken
	job.files["secret/bootstrap-data"] = string(system.BootstrapData)
	return job
}

// PreProvision returns the job that runs program in the rescue system.
func PreProvision(bootID string, program []byte) Job {
	job := newJob(PreProvisionJob, bootID, "pre-provision")
	job.files["command"] = usertext.Program(program)
	return job
}

// Wipe returns the job that erases the permit's Erased disks. A thorough one discards or overwrites
// their content too.
func Wipe(permit Permit, thorough bool) Job {
	job := permit.job(WipeJob, "wipe")
	if thorough {
		job.files["thorough"] = ""
	}
	return job
}

// Clean returns the job that removes a cluster's credentials and etcd data from an installed system.
func Clean(bootID string) Job { return newJob(CleanJob, bootID, "clean") }
