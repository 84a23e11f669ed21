package host

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
)

// diskContents is a disk and what it holds.
type diskContents struct {
	infrav1.Disk
	rescue.Contents
}

// checkContents reads the disks before an install or a wipe. It returns nothing if they may be written.
func (v *visit) checkContents(ctx context.Context, session login) (outcome, error) {
	const doing = "checking what is on the disks"
	inventory, err := session.Inventory(ctx)
	if err != nil {
		return troubled(doing, err)
	}
	claim := v.record.Claim
	var all []diskContents
	for _, disk := range inventory.Disks {
		if v.wiping() && !isAmong(disk, claim.Disks) {
			continue
		}
		contents, err := session.Contents(ctx, disk)
		if err != nil {
			return troubled(doing, err)
		}
		all = append(all, diskContents{disk, contents})
	}
	if i := slices.IndexFunc(all, v.isClaimsNode); i >= 0 && claim.System == nil {
		// The install did finish and has run. The record is behind, as after a restore from an old backup.
		claim.System, v.record.Review = &infrav1.HostIdentity{HostKeys: all[i].HostKeys}, nil
		return enter(infrav1.HostBooting)
	}
	if foreign := slices.DeleteFunc(slices.Clone(all), func(disk diskContents) bool { return !v.isInOtherUse(disk) }); len(foreign) > 0 {
		return outcome{}, v.reviewDisks(foreign)
	}
	v.record.Review = nil
	if v.wiping() {
		return outcome{}, nil
	}
	if err := v.checkDataIsNamed(all); err != nil {
		return outcome{}, err
	}
	if !slices.Equal(claim.CheckedDisks, claim.Disks) {
		claim.CheckedDisks = claim.Disks
		if v.record.State != infrav1.HostInspecting {
			return working(doing) // A job is about to start, and this is to be saved first.
		}
	}
	return outcome{}, nil
}

// isClaimsNode reports whether a disk holds a node that this claim installed. An imageURLCommand leaves no
// claim's ID, so the hostname decides then, unless the system before had it too.
func (v *visit) isClaimsNode(disk diskContents) bool {
	claim := v.record.Claim
	if !disk.Node || disk.Claim != "" {
		return disk.Node && disk.Claim == claim.ID
	}
	sameName := func(name string) bool { return rescue.SameHostname(releasedName(name), releasedName(claim.Hostname)) }
	return rescue.SameHostname(disk.Hostname, claim.Hostname) && !v.hostnameIsConstant() && v.record.Accepted != nil &&
		!v.accepts(disk.Contents) && !sameName(v.accepted().Name) && !sameName(v.lastRelease().Name)
}

// isInOtherUse reports whether a disk shows that the server has been put to a use that the record lacks.
func (v *visit) isInOtherUse(disk diskContents) bool {
	claim, accepted := v.record.Claim, v.accepted()
	switch {
	case !disk.Data || disk.Claim == claim.ID || v.accepts(disk.Contents):
		return false
	case v.wiping():
		return !v.holdsClaimsSystem(disk.Contents)
	case matches(v.lastRelease(), disk.Contents):
		return false
	case isClaimedName(accepted.Name) && accepted.Name != claim.Hostname && rescue.SameHostname(disk.Hostname, accepted.Name):
		return false // The user confirmed this node by its name, while it did not answer.
	case isNode(disk.Contents):
		// Without anything accepted, the rescue system was booted by a version that made no such note.
		return !v.leftUncleaned(disk.Contents, accepted.Name) && (!v.lastUseUnknown() || v.record.Accepted != nil)
	case v.lastUseUnknown():
		return isAmong(disk.Disk, claim.Disks) && isOtherSystem(disk.Contents) && !rescue.IsImageHostname(disk.Hostname) &&
			accepted.Name != "" && accepted.Name != v.host.Name
	default:
		return isAmong(disk.Disk, v.lastRelease().Disks) && isOtherSystem(disk.Contents)
	}
}

// holdsClaimsSystem reports whether a disk with data still holds what the claim installed.
func (v *visit) holdsClaimsSystem(contents rescue.Contents) bool {
	claim := v.record.Claim
	switch {
	case v.contradictsClaim(contents):
		return false
	case overlap(claim.System.HostKeys, contents.HostKeys) || overlap(claim.Volumes, contents.Volumes):
		return true
	case len(claim.Volumes) > 0 && len(contents.Volumes) > 0:
		return false
	default:
		return contents.Hostname == "" || rescue.SameHostname(contents.Hostname, claim.Hostname)
	}
}

// isOtherSystem tells a complete system without a machine's name from what an unfinished install leaves.
func isOtherSystem(contents rescue.Contents) bool {
	return len(contents.HostKeys) > 0 && contents.Hostname != "" && !isClaimedName(contents.Hostname)
}

func (v *visit) reviewDisks(foreign []diskContents) error {
	var found infrav1.ServerTraits
	for _, disk := range foreign {
		found = merge(found, traitsOf(disk.Contents))
	}
	// That is the server's name by now, which a later check of a silent server compares.
	if found.Name = v.record.Claim.Hostname; v.wiping() {
		found.Name = releasedName(found.Name)
	}
	what := "data that this host did not install"
	if first := foreign[0].Contents; first.Hostname != "" || isNode(first) {
		what = describeSystem(first)
	}
	finding := fmt.Sprintf("%s holds %s", disks.Describe(foreign[0].Disk), what)
	return v.review(infrav1.HostReview{Finding: finding, Found: found, OnDisk: true})
}

// checkDataIsNamed returns a hold if the install would overwrite data that this host did not install, on a
// disk that was chosen by something that any server might match.
func (v *visit) checkDataIsNamed(all []diskContents) error {
	if namesDisks(v.host.Spec.RootDeviceHints) {
		return nil
	}
	request := v.host.Annotations[infrav1.WipeDiskAnnotation]
	eraseAll := strings.EqualFold(strings.TrimSpace(request), "all")
	var unnamed []infrav1.Disk
	for _, disk := range all {
		written := eraseAll || isAmong(disk.Disk, v.record.Claim.Disks)
		if written && disk.Data && !isAmong(disk.Disk, strings.Fields(request)) && !v.isOwnData(disk) {
			unnamed = append(unnamed, disk.Disk)
		}
	}
	if len(unnamed) == 0 {
		return nil
	}
	return reconcile.Waitf(infrav1.RootDeviceHintsReason,
		"there is data that this host did not install on %s. To overwrite it, name the disks in spec.rootDeviceHints by wwn, raid.wwn or serialNumber, or run: %s",
		disks.Describe(unnamed...), wipeCommand(v.host, disks.IDs(unnamed))).RetryAfter(10 * v.slowPoll())
}

// wipeCommand returns the command that adds disks to those which the next install may erase.
func wipeCommand(host *infrav1.HetznerBareMetalHost, ids []string) string {
	named := slices.DeleteFunc(strings.Fields(host.Annotations[infrav1.WipeDiskAnnotation]), func(word string) bool { return strings.EqualFold(word, "all") })
	return kubectl.Annotate(host, infrav1.WipeDiskAnnotation, strconv.Quote(strings.Join(append(named, ids...), " ")))
}

// isOwnData reports whether an install of this host's wrote what is on a disk.
func (v *visit) isOwnData(disk diskContents) bool {
	claim, released := v.record.Claim, v.lastRelease()
	switch {
	case disk.Claim == claim.ID || matches(released, disk.Contents):
		return true
	case isOtherSystem(disk.Contents):
		return false
	case v.lastUseUnknown() && (isClaimedName(disk.Hostname) || disk.Bootable && disk.Hostname == ""):
		return true
	default:
		// An install that broke off leaves nothing to know it by.
		return isAmong(disk.Disk, claim.CheckedDisks) || len(released.Volumes) == 0 && isAmong(disk.Disk, released.Disks)
	}
}

// namesDisks reports whether hints match only disks that they name by WWN or serial number.
func namesDisks(hints *infrav1.RootDeviceHints) bool {
	return hints != nil && (hints.WWN != "" || len(hints.Raid.WWN) > 0 || strings.TrimSpace(hints.SerialNumber) != "")
}

func isAmong(disk infrav1.Disk, ids []string) bool {
	return slices.ContainsFunc(ids, func(id string) bool {
		_, err := disks.ByID([]infrav1.Disk{disk}, []string{id})
		return err == nil
	})
}

// noteVolumes records the volumes that the install made, by which a later wipe or install knows them.
func (v *visit) noteVolumes(ctx context.Context, session login) error {
	inventory, err := session.Inventory(ctx)
	if err != nil {
		return err
	}
	claim := v.record.Claim
	installed := slices.DeleteFunc(inventory.Disks, func(disk infrav1.Disk) bool { return !isAmong(disk, claim.Disks) })
	volumes, err := session.Volumes(ctx, installed)
	claim.Volumes = union(nil, volumes)
	return err
}
