package inuse

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

// Probe is what answers on a server's SSH ports.
type Probe struct {
	rescue.Identity
	// HostKey is nil if nothing answers.
	HostKey ssh.PublicKey
	// Identified says that the system let us in and filled Identity.
	Identified bool
	// Interrupted says that it let us in, and the connection then broke.
	Interrupted bool
	// HasNamedDisk says that it has a disk which the hints name by WWN or serial number. That is looked
	// up only for a server that has not been accepted yet.
	HasNamedDisk bool
}

// Answers reports whether anything showed a host key.
func (p Probe) Answers() bool { return p.HostKey != nil }

// System returns what the running system can be recognised by, in the form that a disk gives it.
func (p Probe) System() rescue.Contents {
	if !p.Answers() {
		return rescue.Contents{}
	}
	return rescue.Contents{Hostname: p.Hostname, Claim: p.Claim, Node: p.Node, HostKeys: []string{ssh.FingerprintSHA256(p.HostKey)}}
}

// HasHostKeyOf reports whether the system that answers has one of the pinned host keys. pinned may be nil.
func (p Probe) HasHostKeyOf(pinned *infrav1.HostIdentity) bool {
	return pinned != nil && overlap(pinned.HostKeys, p.System().HostKeys)
}

// ServesClaim reports whether the system that answers proves to be the claim's own, or its rescue system.
func (c Checker) ServesClaim(found Probe) bool {
	if found.HasHostKeyOf(c.Claim.Rescue) && (!found.Identified || found.BootID == c.Claim.Rescue.BootID) {
		return true
	}
	return found.System().Claim == c.Claim.ID || (found.HasHostKeyOf(c.Claim.System) && !c.ContradictsClaim(found.System()))
}

// ContradictsClaim reports whether a system cannot be the one that the claim has installed. Host keys alone
// do not settle that, since an image may bring the same ones to each install.
func (c Checker) ContradictsClaim(system rescue.Contents) bool {
	// A claim that took over a running system has another ID than the one written into it.
	installedByClaim := c.Claim.Rescue != nil && !c.Wiping() || len(c.Claim.Volumes) > 0
	switch {
	case system.Claim == c.Claim.ID:
		return false
	case system.Claim != "" && installedByClaim:
		return true
	case IsNodeName(system.Hostname) && !rescue.SameHostname(system.Hostname, c.Claim.Hostname):
		return true
	default:
		return len(c.Claim.System.HostKeys) > 0 && len(system.HostKeys) > 0 && !overlap(c.Claim.System.HostKeys, system.HostKeys)
	}
}

// InstallHasBooted reports whether the claim's own system answers although the record has not seen it boot.
func (c Checker) InstallHasBooted(found Probe) bool {
	if c.Claim.System == nil {
		return found.Claim == c.Claim.ID
	}
	return c.State == infrav1.HostBooting && found.HasHostKeyOf(c.Claim.System) && (found.Claim == c.Claim.ID || found.Interrupted)
}

// NameFinding returns why the server's name in Robot forbids work on it, or nothing.
func (c Checker) NameFinding(found Probe, name string) string {
	switch {
	case name == "" || name == c.accepted().Name || name == c.released().Name || name == ReleasedName(c.released().Name):
		return ""
	case name == c.Claim.Hostname && !c.Claim.Untouched:
		if found.Identified || found.Rescue || c.IsKnown(found.System()) || c.nameIsProof() {
			return ""
		}
		return fmt.Sprintf("it cannot be logged in to, and a later machine may have given it the name %q in Robot", name)
	case name == ReleasedName(c.Claim.Hostname) && (c.State == infrav1.HostReleasing || c.Wiping()):
		return "" // The release has renamed it.
	case !IsNodeName(name) && (name == c.Host.Name || c.lastUseUnknown()):
		return ""
	case found.Identified && !isNode(found.System()) && c.wasReleased(found.Hostname, name):
		return ""
	case IsNodeName(name):
		return fmt.Sprintf("its name in Robot, %q, is that of a cluster's node", name)
	default:
		return fmt.Sprintf("it is named %q in Robot", name)
	}
}

// wasReleased reports whether a system's hostname and its server's name are as a release leaves them. A
// release that is not on record may have failed to rename the server.
func (c Checker) wasReleased(hostname, name string) bool {
	return IsNodeName(hostname) && (rescue.SameHostname(ReleasedName(hostname), name) || c.lastUseUnknown() && rescue.SameHostname(hostname, name))
}

// nameIsProof reports whether a server that has the claim's name, and says nothing else, is the claim's.
func (c Checker) nameIsProof() bool {
	switch {
	case c.State == infrav1.HostProvisioned:
		return true // Nothing is done to it in this state.
	case c.Claim.System == nil:
		return !c.Claim.Restored // The install may have ended since the backup.
	case !c.HostnameIsConstant():
		return true
	case c.State == infrav1.HostReleasing || c.Wiping():
		return !c.Claim.Restored && c.Claim.NoSSH() // A snapshot of etcd restores a claim with its UID.
	default:
		return !c.Claim.Restored
	}
}

// SystemFinding returns why the system that answers must not be rebooted, or nothing. name is the server's
// in Robot. A rescue system is no reason: servers are delivered in one, and the disks are checked later.
func (c Checker) SystemFinding(found Probe, name string) string {
	system := found.System()
	switch {
	case !found.Answers() || found.Rescue || matches(c.accepted(), system):
		return ""
	case c.Claim.System != nil:
		if !c.ContradictsClaim(system) && (!found.Identified || found.IsSystem(c.Claim.Hostname)) {
			return "" // The claim's host key has not been pinned yet.
		}
	case matches(c.released(), system) || c.mayBeUnpinnedRelease(found) || c.isSpare(found, name):
		return ""
	}
	if !found.Identified {
		return fmt.Sprintf("an unknown system answers on SSH, with the host key %s, and does not let the provider in", system.HostKeys[0])
	}
	return "it runs " + describeSystem(system)
}

// AcceptRunning accepts a server without findings for the install. A system that is only assumed to be the last
// one is left to the check of its disks, and of one that the last release left, that release's traits are more exact.
func (c Checker) AcceptRunning(found Probe, name string) {
	assumed := !found.Identified && !found.Rescue && name != c.Host.Name && (c.lastUseUnknown() || c.mayBeUnpinnedRelease(found))
	if assumed || matches(c.released(), found.System()) {
		found = Probe{}
	}
	c.Accept(TraitsOf(found.System(), name))
}

// mayBeUnpinnedRelease reports whether a system that lets nobody in may be the last one that this host
// installed, whose host key it never learned.
func (c Checker) mayBeUnpinnedRelease(found Probe) bool {
	return !found.Identified && len(c.released().Claims) > 0 && len(c.released().HostKeys) == 0
}

// isSpare reports whether a system of which the record knows nothing is free to be replaced.
func (c Checker) isSpare(found Probe, name string) bool {
	system, unknown := found.System(), c.lastUseUnknown()
	switch {
	case unknown && !found.Identified:
		return true // Its disks are read before any is written.
	case !c.Claim.Untouched && c.Accepted != nil:
		return false // It was not there when the server was accepted.
	case isNode(system):
		return !IsNodeName(name) && c.leftUncleaned(system, name)
	case unknown && (found.IsAsDelivered() || IsNodeName(system.Hostname) || !c.Claim.Untouched):
		return true
	case name == c.Host.Name || c.wasReleased(system.Hostname, name):
		return true
	default:
		return name == "" && len(c.released().Claims) == 0 && (found.IsAsDelivered() || found.HasNamedDisk)
	}
}

// leftUncleaned reports whether a cluster's node was given up by a release that recorded nothing to know it by.
func (c Checker) leftUncleaned(system rescue.Contents, name string) bool {
	released, namedAsReleased := c.released(), rescue.SameHostname(ReleasedName(system.Hostname), name)
	switch {
	case !IsNodeName(system.Hostname):
		return false
	case c.lastUseUnknown():
		return namedAsReleased || (system.Claim == "" && caph.HasUsedServer(c.Host, c.HostRecord))
	default:
		return namedAsReleased && name == released.Name && system.Claim == "" && len(released.Claims) > 0 && len(released.HostKeys) == 0
	}
}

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
