// Package inuse decides whether a dedicated server is in a use that its host's record does not know. The record
// may come from an old backup, and spec.serverID may be mistyped. So the record is compared with the server's
// name in Robot, with the system that answers on SSH, and with the disks. The package contacts nothing.
package inuse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

// maxTraits bounds each list of traits, and so the record. The oldest entries go first.
const maxTraits = 64

// Checker compares what was found on a server with its host's record, which must have a claim.
type Checker struct {
	Host *infrav1.HetznerBareMetalHost
	*infrav1.HostRecord
}

// IsNodeName reports whether a server's name in Robot is that of a Node. A claim gives it that name before all
// else, and the release takes the prefix off. So the name tells whether a server is claimed, even if it is off.
func IsNodeName(name string) bool { return strings.HasPrefix(name, infrav1.HostnamePrefix) }

// ReleasedName returns the name that a release gives the server of a Node.
func ReleasedName(hostname string) string {
	return strings.TrimPrefix(hostname, infrav1.HostnamePrefix)
}

// HostnameIsConstant reports whether the cluster's other machines would give the server the same name.
func (c Checker) HostnameIsConstant() bool {
	return infrav1.Hostname(c.Claim.Hostname) == infrav1.Hostname(infrav1.ConstantHostname(c.Claim.Cluster, c.Host.Spec.ServerID))
}

func (c Checker) released() infrav1.ServerTraits { return *cmp.Or(c.Released, &infrav1.ServerTraits{}) }

func (c Checker) accepted() infrav1.ServerTraits { return *cmp.Or(c.Accepted, &infrav1.ServerTraits{}) }

// IsKnown reports whether a system was accepted for replacement, or left by the last release.
func (c Checker) IsKnown(system rescue.Contents) bool {
	return matches(c.accepted(), system) || matches(c.released(), system)
}

// lastUseUnknown reports whether this host has used the server without a record of what it left there. Its
// serverID is then no typo, and its name in Robot may be any former machine's.
func (c Checker) lastUseUnknown() bool {
	return c.Released == nil && (c.Server.IPv4 != "" || caph.HasUsedServer(c.Host, c.HostRecord))
}

// Accept adds to what the next install may replace.
func (c Checker) Accept(traits infrav1.ServerTraits) { c.Accepted = new(merge(c.accepted(), traits)) }

// RecordServer puts Robot's facts on record. A new host gets an empty last release with them, since an address
// without one means that the server's last use is unknown.
func (c Checker) RecordServer(server infrav1.RobotServer) {
	if !c.lastUseUnknown() {
		c.Released = new(c.released())
	}
	c.Server = server
}

// RecordRelease keeps what the next claim will know this claim's work by. written says that an install may
// have begun to write.
func (c Checker) RecordRelease(written bool) {
	switch claim := c.Claim; {
	case claim.System != nil:
		c.Released = &infrav1.ServerTraits{
			Name: c.released().Name, Claims: []string{claim.ID}, HostKeys: claim.System.HostKeys, Disks: claim.Disks, Volumes: claim.Volumes,
		}
	case written && c.Released != nil:
		// The disks hold either the old system or a part of the new one, whose volumes are not known.
		c.Released.Claims, c.Released.Disks, c.Released.Volumes = Union(c.Released.Claims, []string{claim.ID}), claim.CheckedDisks, nil
	}
}

// RecordMove withdraws the trust that only an unbroken record deserves. It needs no claim.
func (c Checker) RecordMove() {
	if IsNodeName(c.accepted().Name) {
		c.Accepted.Name = ""
	}
	if c.Claim != nil && !c.Claim.Untouched {
		c.Claim.Restored = true
	} else {
		c.UID = c.Host.UID
	}
}

// TraitsOf returns what a system is recognised by, on a server of that name.
func TraitsOf(system rescue.Contents, name string) infrav1.ServerTraits {
	traits := infrav1.ServerTraits{Name: name, HostKeys: system.HostKeys, Volumes: system.Volumes}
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
		Name: cmp.Or(added.Name, old.Name), Claims: Union(old.Claims, added.Claims),
		HostKeys: Union(old.HostKeys, added.HostKeys), Volumes: Union(old.Volumes, added.Volumes),
	}
}

// Union returns the newest entries of both lists, each once, and no more than a record may hold.
func Union(old, added []string) []string {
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

func isNode(system rescue.Contents) bool { return system.Claim != "" || system.Node }

func describeSystem(system rescue.Contents) string {
	if isNode(system) {
		return fmt.Sprintf("the system %.64q, which is a cluster's node that this host does not know", system.Hostname)
	}
	return fmt.Sprintf("the system %.64q, which this host did not install", system.Hostname)
}
