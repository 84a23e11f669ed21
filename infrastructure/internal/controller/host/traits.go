package host

import (
	"cmp"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

// maxTraits bounds each list of traits, and so the record. The oldest entries go first.
const maxTraits = 64

func (v *visit) lastRelease() infrav1.ServerTraits {
	return *cmp.Or(v.record.Released, &infrav1.ServerTraits{})
}

func (v *visit) accepted() infrav1.ServerTraits {
	return *cmp.Or(v.record.Accepted, &infrav1.ServerTraits{})
}

func (v *visit) accepts(system rescue.Contents) bool { return matches(v.accepted(), system) }

func (v *visit) isKnown(system rescue.Contents) bool {
	return v.accepts(system) || matches(v.lastRelease(), system)
}

// accept adds to what the next install may replace.
func (v *visit) accept(traits infrav1.ServerTraits) {
	v.record.Accepted = new(merge(v.accepted(), traits))
}

// lastUseUnknown reports whether this host has used the server without a record of what it left there. Its
// serverID is then no typo, and its name in Robot may be any former machine's.
func (v *visit) lastUseUnknown() bool {
	return v.record.Released == nil && (v.record.Server.IPv4 != "" || v.usedByCAPH())
}

// usedByCAPH reports whether CAPH has had the server in the rescue system.
func (v *visit) usedByCAPH() bool {
	return v.record.AdoptedFrom != "" && (v.record.AdoptedFrom != "idle" || v.host.CAPHState().Hardware != nil)
}

// noteRelease keeps what the next claim will know this claim's work by. written says that an install may
// have begun to write.
func (v *visit) noteRelease(written bool) {
	claim := v.record.Claim
	switch {
	case claim.System != nil:
		v.record.Released = &infrav1.ServerTraits{
			Name: v.lastRelease().Name, Claims: []string{claim.ID}, HostKeys: claim.System.HostKeys, Disks: claim.Disks, Volumes: claim.Volumes,
		}
	case written && v.record.Released != nil:
		// The disks hold either the old system or a part of the new one, whose volumes are not known.
		released := v.record.Released
		released.Claims, released.Disks, released.Volumes = union(released.Claims, []string{claim.ID}), claim.CheckedDisks, nil
	}
}

func traitsOf(system rescue.Contents) infrav1.ServerTraits {
	traits := infrav1.ServerTraits{HostKeys: system.HostKeys, Volumes: system.Volumes}
	if system.Claim != "" {
		traits.Claims = []string{system.Claim}
	}
	return traits
}

// matches reports whether traits describe a system. Every copy of a disk image has the same volumes, and
// may have the same host keys, so a claim's ID decides wherever the traits were taken from the disks.
func matches(traits infrav1.ServerTraits, system rescue.Contents) bool {
	if system.Claim != "" && len(traits.Claims) > 0 && len(traits.Volumes) > 0 {
		return slices.Contains(traits.Claims, system.Claim)
	}
	comparableKeys := len(traits.HostKeys) > 0 && len(system.HostKeys) > 0
	return slices.Contains(traits.Claims, system.Claim) || overlap(traits.HostKeys, system.HostKeys) ||
		system.Claim == "" && !comparableKeys && overlap(traits.Volumes, system.Volumes)
}

func merge(old, added infrav1.ServerTraits) infrav1.ServerTraits {
	return infrav1.ServerTraits{
		Name: cmp.Or(added.Name, old.Name), Claims: union(old.Claims, added.Claims),
		HostKeys: union(old.HostKeys, added.HostKeys), Volumes: union(old.Volumes, added.Volumes),
	}
}

func union(old, added []string) []string {
	all := slices.Clone(old)
	for _, item := range added {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all[max(0, len(all)-maxTraits):]
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(item string) bool { return slices.Contains(b, item) })
}
