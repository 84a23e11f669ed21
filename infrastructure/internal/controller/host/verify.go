package host

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

// verify comes before each rename, reboot and change of the boot configuration. The record may come from an
// old backup and spec.serverID may be mistyped, so it asks the server itself. It returns the hold of a
// review if the server seems to be in other use.
func (v *visit) verify(ctx context.Context) error { return v.judge(ctx, v.probe(ctx)) }

// verifyStranger is for a state that waits, and was answered by a system that it did not expect. It costs a
// Robot request only if that system is unknown.
func (v *visit) verifyStranger(ctx context.Context) error {
	found := v.probe(ctx)
	if found.interrupted || v.servesClaim(found) || v.systemObjection(found, v.record.Claim.Hostname) == "" {
		return nil
	}
	return v.judge(ctx, found)
}

func (v *visit) judge(ctx context.Context, found probeResult) error {
	claim := v.record.Claim
	serves := v.servesClaim(found)
	if serves && !found.identified {
		// A host key is all that is known, and an image may bring the same one to each install.
		server, err := v.robotServer(ctx)
		if err != nil {
			return err
		}
		serves = !isClaimedName(server.Name) || server.Name == claim.Hostname
	}
	if serves {
		v.record.UID, claim.Restored = v.host.UID, false
		v.endReview()
		return nil
	}
	if found.interrupted && !v.isKnown(found.system()) {
		return reconcile.Waitf(string(v.record.State), "checking the server: the SSH connection broke").RetryAfter(v.Poll)
	}
	server, err := v.robotServer(ctx)
	if err != nil {
		return err
	}
	if found.answers() && !found.identified && v.systemObjection(found, server.Name) != "" {
		if found.Rescue, err = v.isListedRescue(ctx, found); err != nil {
			return err
		}
	}
	v.record.UID = v.host.UID
	traits := traitsOf(found.system())
	traits.Name = server.Name
	if review := v.record.Review; review != nil && !found.answers() && review.Found.Name == server.Name {
		return v.reviewHold() // Silence does not show that what was found has gone.
	}
	if finding := cmp.Or(v.nameObjection(found, server.Name), v.systemObjection(found, server.Name)); finding != "" {
		return v.review(infrav1.HostReview{Finding: finding, Found: traits})
	}
	v.endReview()
	if claim.Untouched {
		// The release's traits are the more exact. A system that is only assumed to be the last one is judged by its disks.
		assumed := !found.identified && !found.Rescue && server.Name != v.host.Name && (v.lastUseUnknown() || v.mayBeUnpinnedRelease(found))
		if assumed || matches(v.lastRelease(), found.system()) {
			traits = infrav1.ServerTraits{Name: server.Name}
		}
		v.accept(traits)
	}
	return nil
}

// servesClaim reports whether the system that answers proves to be the claim's own, or its rescue system.
func (v *visit) servesClaim(found probeResult) bool {
	claim, system := v.record.Claim, found.system()
	if claim.Rescue != nil && overlap(claim.Rescue.HostKeys, system.HostKeys) && (!found.identified || found.BootID == claim.Rescue.BootID) {
		return true
	}
	return system.Claim == claim.ID || (claim.System != nil && overlap(claim.System.HostKeys, system.HostKeys) && !v.contradictsClaim(system))
}

// contradictsClaim reports whether a system cannot be the one that the claim has installed. Host keys alone
// do not settle that, since an image may bring the same ones to each install.
func (v *visit) contradictsClaim(system rescue.Contents) bool {
	claim := v.record.Claim
	// A claim that took over a running system has another ID than the one written into it.
	installedByClaim := claim.Rescue != nil && !v.wiping() || len(claim.Volumes) > 0
	switch {
	case system.Claim == claim.ID:
		return false
	case system.Claim != "" && installedByClaim:
		return true
	case isClaimedName(system.Hostname) && !rescue.SameHostname(system.Hostname, claim.Hostname):
		return true
	default:
		return len(claim.System.HostKeys) > 0 && len(system.HostKeys) > 0 && !overlap(claim.System.HostKeys, system.HostKeys)
	}
}

// nameObjection returns why the server's name in Robot forbids work on it, or nothing.
func (v *visit) nameObjection(found probeResult, name string) string {
	claim := v.record.Claim
	switch {
	case name == "" || name == v.accepted().Name || name == v.lastRelease().Name || name == releasedName(v.lastRelease().Name):
		return ""
	case name == claim.Hostname && !claim.Untouched:
		if found.identified || found.Rescue || v.isKnown(found.system()) || v.nameIsProof() {
			return ""
		}
		return fmt.Sprintf("it cannot be logged in to, and a later machine may have given it the name %q in Robot", name)
	case name == releasedName(claim.Hostname) && (v.record.State == infrav1.HostReleasing || v.wiping()):
		return "" // The release has renamed it.
	case !isClaimedName(name) && (name == v.host.Name || v.lastUseUnknown()):
		return ""
	case found.identified && !isNode(found.system()) && v.wasReleased(found.Hostname, name):
		return ""
	case isClaimedName(name):
		return fmt.Sprintf("its name in Robot, %q, is that of a cluster's node", name)
	default:
		return fmt.Sprintf("it is named %q in Robot", name)
	}
}

// wasReleased reports whether a system's hostname and its server's name are as a release leaves them. A
// release that is not on record may have failed to rename the server.
func (v *visit) wasReleased(hostname, name string) bool {
	return isClaimedName(hostname) && (rescue.SameHostname(releasedName(hostname), name) || v.lastUseUnknown() && rescue.SameHostname(hostname, name))
}

// nameIsProof reports whether a server that has the claim's name, and says nothing else, is the claim's.
func (v *visit) nameIsProof() bool {
	claim := v.record.Claim
	switch {
	case v.record.State == infrav1.HostProvisioned:
		return true // Nothing is done to it in this state.
	case claim.System == nil:
		return !claim.Restored // The install may have ended since the backup.
	case !v.hostnameIsConstant():
		return true
	case v.record.State == infrav1.HostReleasing || v.wiping():
		return !claim.Restored && v.sshOff() // A snapshot of etcd restores a claim with its UID.
	default:
		return !claim.Restored
	}
}

// systemObjection returns why the system that answers must not be rebooted, or nothing. name is the
// server's in Robot. The rescue system is how servers are delivered, and what it hides is on the disks.
func (v *visit) systemObjection(found probeResult, name string) string {
	claim, system := v.record.Claim, found.system()
	switch {
	case !found.answers() || found.Rescue || v.accepts(system):
		return ""
	case claim.System != nil:
		if !v.contradictsClaim(system) && (!found.identified || found.IsSystem(claim.Hostname)) {
			return "" // The claim's host key has not been pinned yet.
		}
	case matches(v.lastRelease(), system) || v.mayBeUnpinnedRelease(found) || v.isSpare(found, name):
		return ""
	}
	if !found.identified {
		return fmt.Sprintf("an unknown system answers on SSH, with the host key %s, and does not let the provider in", system.HostKeys[0])
	}
	return "it runs " + describeSystem(system)
}

// mayBeUnpinnedRelease reports whether a system that lets nobody in may be the last one that this host
// installed, whose host key it never learned.
func (v *visit) mayBeUnpinnedRelease(found probeResult) bool {
	released := v.lastRelease()
	return !found.identified && len(released.Claims) > 0 && len(released.HostKeys) == 0
}

// isSpare reports whether a system of which the record knows nothing is free to be replaced.
func (v *visit) isSpare(found probeResult, name string) bool {
	system, unknown := found.system(), v.lastUseUnknown()
	switch {
	case unknown && !found.identified:
		return true // Its disks are read before any is written.
	case !v.record.Claim.Untouched && v.record.Accepted != nil:
		return false // It was not there when the server was accepted.
	case isNode(system):
		return !isClaimedName(name) && v.leftUncleaned(system, name)
	case unknown && (found.IsAsDelivered() || isClaimedName(system.Hostname) || !v.record.Claim.Untouched):
		return true
	case name == v.host.Name || v.wasReleased(system.Hostname, name):
		return true
	default:
		return name == "" && len(v.lastRelease().Claims) == 0 && (found.IsAsDelivered() || found.hasNamedDisk)
	}
}

// leftUncleaned reports whether a cluster's node was given up by a release that recorded nothing to know it by.
func (v *visit) leftUncleaned(system rescue.Contents, name string) bool {
	released, namedAsReleased := v.lastRelease(), rescue.SameHostname(releasedName(system.Hostname), name)
	switch {
	case !isClaimedName(system.Hostname):
		return false
	case v.lastUseUnknown():
		return namedAsReleased || (system.Claim == "" && v.usedByCAPH())
	default:
		return namedAsReleased && name == released.Name && system.Claim == "" && len(released.Claims) > 0 && len(released.HostKeys) == 0
	}
}

// isListedRescue reports whether the host key is one that Robot lists for the server's rescue system.
func (v *visit) isListedRescue(ctx context.Context, found probeResult) (bool, error) {
	api, err := v.robotClient(ctx)
	if err != nil {
		return false, err
	}
	listed, err := api.RescueHostKeys(ctx, v.host.Spec.ServerID)
	return slices.ContainsFunc(listed, func(fingerprint string) bool { return rescue.MatchesFingerprint(found.hostKey, fingerprint) }), err
}

func isNode(system rescue.Contents) bool { return system.Claim != "" || system.Node }

func describeSystem(system rescue.Contents) string {
	if isNode(system) {
		return fmt.Sprintf("the system %.64q, which is a cluster's node that this host does not know", system.Hostname)
	}
	return fmt.Sprintf("the system %.64q, which this host did not install", system.Hostname)
}
