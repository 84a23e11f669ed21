package host

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/crypto/ssh"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

// probeResult is what answers on the server's SSH ports.
type probeResult struct {
	// hostKey is nil if nothing answers.
	hostKey ssh.PublicKey
	// identified says that the system let us in and filled Identity.
	identified bool
	// interrupted says that it let us in, and the connection then broke.
	interrupted bool
	rescue.Identity
	// hasNamedDisk says that it has a disk which the hints name by WWN or serial number. That is looked
	// up only for a server that has not been accepted yet.
	hasNamedDisk bool
}

func (p probeResult) answers() bool { return p.hostKey != nil }

// system returns what the running system can be recognised by, in the form that a disk gives it.
func (p probeResult) system() rescue.Contents {
	if !p.answers() {
		return rescue.Contents{}
	}
	return rescue.Contents{Hostname: p.Hostname, Claim: p.Claim, Node: p.Node, HostKeys: []string{ssh.FingerprintSHA256(p.hostKey)}}
}

// probe asks whatever runs on the server who it is. It accepts any host key, and sends nothing secret.
func (v *visit) probe(ctx context.Context) (found probeResult) {
	if v.record.Server.IPv4 == "" {
		return found // An empty address would mean this machine.
	}
	ports := v.systemPorts()
	if !slices.Contains(ports, sshPort) {
		ports = append(ports, sshPort)
	}
	target := rescue.Target{Address: v.record.Server.IPv4, Keys: v.probeKeys(ctx), OnHostKey: func(key ssh.PublicKey) { found.hostKey = key }}
	for _, port := range ports {
		target.Ports = []int{port}
		session, err := rescue.Connect(ctx, v.Dial, target)
		if err == nil {
			err = v.identify(ctx, session, &found)
			session.Close()
		}
		found.identified, found.interrupted = err == nil, errors.Is(err, rescue.ErrInterrupted)
		if found.answers() {
			break
		}
	}
	return found
}

func (v *visit) identify(ctx context.Context, session *rescue.Session, found *probeResult) (err error) {
	hints := v.host.Spec.RootDeviceHints
	if found.Identity = session.Identity; found.Rescue || !v.record.Claim.Untouched || !namesDisks(hints) {
		return err
	}
	inventory, err := session.Inventory(ctx)
	if errors.Is(err, rescue.ErrUnreachable) {
		return err
	}
	found.hasNamedDisk = slices.ContainsFunc(inventory.Disks, func(disk infrav1.Disk) bool { return disks.Matches(disk, hints) })
	return nil
}

// probeKeys returns the keys that are to be had. A system with noSSHAfterInstallImage is offered none, and
// is known by its host key alone.
func (v *visit) probeKeys(ctx context.Context) (keys []ssh.Signer) {
	if v.sshOff() && v.record.Claim.System != nil && !v.wiping() {
		return nil
	}
	if key, err := v.rescueKey(ctx); err == nil {
		keys = append(keys, key)
	}
	if v.sshOff() {
		return keys
	}
	system, _ := v.systemKeys(ctx)
	return append(keys, system...)
}
