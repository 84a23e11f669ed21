package rescue

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/usertext"
)

// Permit says which disks a job may write to. The job checks all of it again just before its first write.
type Permit struct {
	// Inventory ties the permit to the boot of the rescue system in which it was read.
	Inventory Inventory
	// Targets are installed on.
	Targets []infrav1.Disk
	// Erased are erased, before any install.
	Erased []infrav1.Disk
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
