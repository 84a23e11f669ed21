package inuse

import (
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

// IsClaimsNode reports whether a disk holds a node that this claim installed. An imageURLCommand leaves no
// claim's ID, so the hostname decides then, unless the system before had it too.
func (c Checker) IsClaimsNode(disk rescue.DiskContents) bool {
	if !disk.Node || disk.Claim != "" {
		return disk.Node && disk.Claim == c.Claim.ID
	}
	sameName := func(name string) bool { return rescue.SameHostname(ReleasedName(name), ReleasedName(c.Claim.Hostname)) }
	return rescue.SameHostname(disk.Hostname, c.Claim.Hostname) && !c.HostnameIsConstant() && c.Accepted != nil &&
		!matches(c.accepted(), disk.Contents) && !sameName(c.accepted().Name) && !sameName(c.released().Name)
}

// DiskFinding returns a review without a code if the disks show a use that the record lacks, and otherwise nil.
func (c Checker) DiskFinding(all []rescue.DiskContents) *infrav1.HostReview {
	foreign := slices.DeleteFunc(slices.Clone(all), func(disk rescue.DiskContents) bool { return !c.isInOtherUse(disk) })
	if len(foreign) == 0 {
		return nil
	}
	// That is the server's name by now, which a later check of a silent server compares.
	found := infrav1.ServerTraits{Name: c.Claim.Hostname}
	if c.Wiping() {
		found.Name = ReleasedName(found.Name)
	}
	for _, disk := range foreign {
		found = merge(found, TraitsOf(disk.Contents, ""))
	}
	what := "data that this host did not install"
	if first := foreign[0].Contents; first.Hostname != "" || isNode(first) {
		what = describeSystem(first)
	}
	return &infrav1.HostReview{Finding: disks.Describe(foreign[0].Disk) + " holds " + what, Found: found, OnDisk: true}
}

func (c Checker) isInOtherUse(disk rescue.DiskContents) bool {
	accepted := c.accepted()
	switch {
	case !disk.Data || disk.Claim == c.Claim.ID || matches(accepted, disk.Contents):
		return false
	case c.Wiping():
		return !c.holdsClaimsSystem(disk.Contents)
	case matches(c.released(), disk.Contents):
		return false
	case IsNodeName(accepted.Name) && accepted.Name != c.Claim.Hostname && rescue.SameHostname(disk.Hostname, accepted.Name):
		return false // The user confirmed this node by its name, while it did not answer.
	case isNode(disk.Contents):
		// Without anything accepted, the rescue system was booted by a version that made no such note.
		return !c.leftUncleaned(disk.Contents, accepted.Name) && (!c.lastUseUnknown() || c.Accepted != nil)
	case c.lastUseUnknown():
		return disks.IsAmong(disk.Disk, c.Claim.Disks) && isOtherSystem(disk.Contents) && !rescue.IsImageHostname(disk.Hostname) &&
			accepted.Name != "" && accepted.Name != c.Host.Name
	default:
		return disks.IsAmong(disk.Disk, c.released().Disks) && isOtherSystem(disk.Contents)
	}
}

// holdsClaimsSystem reports whether a disk with data still holds what the claim installed.
func (c Checker) holdsClaimsSystem(contents rescue.Contents) bool {
	switch {
	case c.ContradictsClaim(contents):
		return false
	case overlap(c.Claim.System.HostKeys, contents.HostKeys) || overlap(c.Claim.Volumes, contents.Volumes):
		return true
	case len(c.Claim.Volumes) > 0 && len(contents.Volumes) > 0:
		return false
	default:
		return contents.Hostname == "" || rescue.SameHostname(contents.Hostname, c.Claim.Hostname)
	}
}

// isOtherSystem tells a complete system without a machine's name from what an unfinished install leaves.
func isOtherSystem(contents rescue.Contents) bool {
	return len(contents.HostKeys) > 0 && contents.Hostname != "" && !IsNodeName(contents.Hostname)
}

// UnnamedData returns the disks on which the install would overwrite data that this host did not install, and
// that were chosen by something that any server might match.
func (c Checker) UnnamedData(all []rescue.DiskContents) (unnamed []infrav1.Disk) {
	if disks.HintsAreUnique(c.Host.Spec.RootDeviceHints) {
		return nil
	}
	request := c.Host.Annotations[infrav1.WipeDiskAnnotation]
	for _, disk := range all {
		written := disks.ErasesAll(request) || disks.IsAmong(disk.Disk, c.Claim.Disks)
		if written && disk.Data && !disks.IsAmong(disk.Disk, strings.Fields(request)) && !c.isOwnData(disk) {
			unnamed = append(unnamed, disk.Disk)
		}
	}
	return unnamed
}

// isOwnData reports whether an install of this host's wrote what is on a disk.
func (c Checker) isOwnData(disk rescue.DiskContents) bool {
	switch released := c.released(); {
	case disk.Claim == c.Claim.ID || matches(released, disk.Contents):
		return true
	case isOtherSystem(disk.Contents):
		return false
	case c.lastUseUnknown() && (IsNodeName(disk.Hostname) || disk.Bootable && disk.Hostname == ""):
		return true
	default:
		// An install that broke off leaves nothing to know it by.
		return disks.IsAmong(disk.Disk, c.Claim.CheckedDisks) || len(released.Volumes) == 0 && disks.IsAmong(disk.Disk, released.Disks)
	}
}
