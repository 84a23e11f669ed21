// Package hostaccess reaches a claimed host's server over SSH and through Robot, with the credentials that its
// claim names. Its types last for one reconcile, and may be used only once the claim is complete.
package hostaccess

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/inuse"
)

// ErrRescueLost says that another system runs than the boot of the rescue system that is on record.
var ErrRescueLost = errors.New("the rescue system that was inspected is gone")

var errWrongSystem = errors.New("another system answers")

// IsOtherSystem reports whether a login failed because a system other than the expected one may have answered.
func IsOtherSystem(err error) bool {
	return errors.Is(err, rescue.ErrHostKey) || errors.Is(err, rescue.ErrLogin) || errors.Is(err, errWrongSystem)
}

// SSH logs in to a host's server. The caller closes each session.
type SSH struct {
	inuse.Checker
	Secrets *credentials.Store
	Dial    rescue.DialFunc
	// Proven says that a login has reached the claim's own system, or its rescue system.
	Proven bool
}

// RescueKey returns the key for the rescue system.
func (s *SSH) RescueKey(ctx context.Context) (credentials.KeyPair, error) {
	return s.Secrets.KeyPair(ctx, s.Host.Namespace, s.Claim.Credentials.Rescue, credentials.RescueKeyField)
}

// SystemKey returns the key that the installed system is to let in.
func (s *SSH) SystemKey(ctx context.Context) (credentials.KeyPair, error) {
	return s.Secrets.KeyPair(ctx, s.Host.Namespace, s.Claim.Credentials.System.SecretRef, "the machine's spec.sshSpec.secretRef")
}

// KeptKeyName names the machine's Secret with a copy of the key that the installed system lets in. Without that
// copy, a user who replaces the key would lock the provider out before it could install the new one.
func (s *SSH) KeptKeyName() string {
	const suffix = "-ssh-access"
	if len(s.Claim.Machine+suffix) > validation.DNS1123SubdomainMaxLength {
		return infrav1.Hostname(s.Claim.Machine) + suffix
	}
	return s.Claim.Machine + suffix
}

// KeptKey returns the key in the Secret KeptKeyName.
func (s *SSH) KeptKey(ctx context.Context) (credentials.KeyPair, error) {
	ref := infrav1.SSHSecretRef{Name: s.KeptKeyName(), Key: infrav1.SSHSecretKeyRef{PrivateKey: corev1.SSHAuthPrivateKey}}
	return s.Secrets.KeyPair(ctx, s.Host.Namespace, ref, "nothing")
}

// systemKeys returns SystemKey and KeptKey. It fails if neither can be read.
func (s *SSH) systemKeys(ctx context.Context) (keys []ssh.Signer, _ error) {
	current, err := s.SystemKey(ctx)
	if err == nil {
		keys = append(keys, current)
	}
	if kept, err := s.KeptKey(ctx); err == nil {
		return append(keys, kept), nil
	}
	return keys, err
}

func (s *SSH) systemPorts() []int {
	spec := s.Claim.Credentials.System
	return slices.Compact([]int{spec.PortAfterInstallImage, cmp.Or(spec.PortAfterCloudInit, spec.PortAfterInstallImage)})
}

// Connect logs in at the first of the ports that answers. Without hostKeys, any system is accepted.
func (s *SSH) Connect(ctx context.Context, ports []int, hostKeys []string, keys ...ssh.Signer) (*rescue.Session, error) {
	return rescue.Connect(ctx, s.Dial, rescue.Target{Address: s.Server.IPv4, Ports: ports, Keys: keys, HostKeys: hostKeys})
}

// ConnectAny logs in to whatever runs on the server. Nothing secret may be sent there.
func (s *SSH) ConnectAny(ctx context.Context) (*rescue.Session, error) {
	key, err := s.RescueKey(ctx)
	if err != nil {
		return nil, err
	}
	keys, ports := []ssh.Signer{key}, []int{rescue.Port}
	if other, err := s.SystemKey(ctx); err == nil && !s.Claim.NoSSH() {
		keys = append(keys, other)
		ports = append(ports, slices.DeleteFunc(s.systemPorts(), func(port int) bool { return port == rescue.Port })...)
	}
	return s.Connect(ctx, ports, nil, keys...)
}

// ConnectRescue logs in to the one boot of the rescue system that is on record.
func (s *SSH) ConnectRescue(ctx context.Context) (*rescue.Session, error) {
	pinned := s.Claim.Rescue
	if pinned == nil || len(pinned.HostKeys) == 0 {
		return nil, ErrRescueLost
	}
	key, err := s.RescueKey(ctx)
	if err != nil {
		return nil, err
	}
	session, err := s.Connect(ctx, []int{rescue.Port}, pinned.HostKeys, key)
	switch {
	case IsOtherSystem(err):
		return nil, fmt.Errorf("%w: %w", ErrRescueLost, err)
	case err == nil && (!session.Rescue || session.BootID != pinned.BootID):
		session.Close()
		return nil, fmt.Errorf("%w: the host has rebooted", ErrRescueLost)
	default:
		s.Proven = s.Proven || err == nil
		return session, err
	}
}

// ConnectSystem logs in to the installed system.
func (s *SSH) ConnectSystem(ctx context.Context) (*rescue.Session, error) {
	keys, err := s.systemKeys(ctx)
	if err != nil {
		return nil, err
	}
	return s.ConnectSystemWith(ctx, keys...)
}

// ConnectSystemWith is ConnectSystem with the given keys. It puts the boot ID on record, and pins the host key
// if there is none, provided that the system has the right name.
func (s *SSH) ConnectSystemWith(ctx context.Context, keys ...ssh.Signer) (*rescue.Session, error) {
	session, err := s.Connect(ctx, s.systemPorts(), s.Claim.System.HostKeys, keys...)
	if err != nil {
		return nil, err
	}
	switch unpinned := len(s.Claim.System.HostKeys) == 0; {
	case session.Rescue:
		session.Close()
		return nil, fmt.Errorf("%w, which is the rescue system", errWrongSystem)
	case (unpinned && !session.IsSystem(s.Claim.Hostname)) || s.ContradictsClaim(rescue.Contents{Hostname: session.Hostname, Claim: session.Claim}):
		session.Close()
		return nil, fmt.Errorf("%w, whose hostname is %q", errWrongSystem, session.Hostname)
	case unpinned:
		s.Claim.System.HostKeys = []string{session.Fingerprint()}
	}
	s.Claim.System.BootID, s.Claim.Restored, s.Proven = session.BootID, false, true
	return session, nil
}

// Probe asks whatever runs on the server who it is. It accepts any host key, and sends nothing secret.
func (s *SSH) Probe(ctx context.Context) (found inuse.Probe) {
	ports, hints := s.systemPorts(), s.Host.Spec.RootDeviceHints
	if !slices.Contains(ports, rescue.Port) {
		ports = append(ports, rescue.Port)
	}
	target := rescue.Target{Address: s.Server.IPv4, Keys: s.probeKeys(ctx), OnHostKey: func(key ssh.PublicKey) { found.HostKey = key }}
	for i := 0; i < len(ports) && !found.Answers(); i++ {
		target.Ports = ports[i : i+1]
		session, err := rescue.Connect(ctx, s.Dial, target)
		if found.Interrupted = errors.Is(err, rescue.ErrInterrupted); err != nil {
			continue
		}
		if !session.Rescue && s.Claim.Untouched && disks.HintsAreUnique(hints) {
			inventory, err := session.Inventory(ctx)
			found.Interrupted = errors.Is(err, rescue.ErrInterrupted)
			found.HasNamedDisk = slices.ContainsFunc(inventory.Disks, func(disk infrav1.Disk) bool { return disks.Matches(disk, hints) })
		}
		found.Identity, found.Identified = session.Identity, !found.Interrupted
		session.Close()
	}
	return found
}

// probeKeys returns the keys that can be read. A system with noSSHAfterInstallImage is offered none, and is
// known by its host key alone.
func (s *SSH) probeKeys(ctx context.Context) (keys []ssh.Signer) {
	if s.Claim.NoSSH() && s.Claim.System != nil && !s.Wiping() {
		return nil
	}
	if key, err := s.RescueKey(ctx); err == nil {
		keys = append(keys, key)
	}
	if s.Claim.NoSSH() {
		return keys
	}
	system, _ := s.systemKeys(ctx)
	return append(keys, system...)
}
