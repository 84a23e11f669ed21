package rescue

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

const efiPartitionType = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"

// Contents is what a disk holds. What it says of a system is empty if no file system with one could be mounted.
type Contents struct {
	// Data says that the disk has a partition or a signature.
	Data bool
	// Bootable says that it has a boot loader or an EFI system partition.
	Bootable bool
	// Volumes are the UUIDs of its volumes.
	Volumes []string

	Hostname string
	// Claim is the ID of the claim for which the system was installed.
	Claim string
	// Node says that the system has a kubelet's credentials.
	Node bool
	// HostKeys are the fingerprints of the system's host keys.
	HostKeys []string
}

// Contents reads a disk from the rescue system, without writing to it.
func (s *Session) Contents(ctx context.Context, bootID string, disk infrav1.Disk) (Contents, error) {
	reply, err := s.run(ctx, "contents", nil, bootID, disk.Name)
	if err != nil {
		return Contents{}, err
	}
	contents := Contents{
		Bootable: reply.has("grub"), Volumes: uuids(reply["volume"]),
		Hostname: strings.TrimSpace(reply.first("hostname")), Claim: reply.first("claim"), Node: reply.has("node"),
	}
	for _, line := range reply["volume"] {
		column := parseColumns(line)
		contents.Data = contents.Data || column["TYPE"] != "disk" || column["FSTYPE"] != ""
		contents.Bootable = contents.Bootable || column["PARTTYPE"] == efiPartitionType
	}
	for _, line := range reply["hostkey"] {
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			contents.HostKeys = append(contents.HostKeys, ssh.FingerprintSHA256(key))
		}
	}
	return contents, nil
}

// Volumes returns the UUIDs of the volumes on some disks. It mounts nothing.
func (s *Session) Volumes(ctx context.Context, bootID string, disks []infrav1.Disk) ([]string, error) {
	args := []string{bootID}
	for _, disk := range disks {
		args = append(args, "volumes:"+disk.Name)
	}
	reply, err := s.run(ctx, "examine", nil, args...)
	return uuids(reply["volume"]), err
}

func uuids(volumes []string) []string {
	var found []string
	for _, line := range volumes {
		if uuid := parseColumns(line)["UUID"]; uuid != "" && !slices.Contains(found, uuid) {
			found = append(found, uuid)
		}
	}
	return found
}
