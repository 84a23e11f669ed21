package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/internal/reconcile"
)

const sshPort = 22

var (
	errRescueLost  = errors.New("the rescue system that was inspected is gone")
	errWrongSystem = errors.New("another system answers")
)

type login = *rescue.Session

// robotClient returns a hold if the credentials are not to be had. A claim is complete before it is used.
func (v *visit) robotClient(ctx context.Context) (*robot.Client, error) {
	found, err := v.Secrets.Robot(ctx, v.host.Namespace, v.record.Claim.Credentials.Robot)
	if err != nil {
		return nil, err
	}
	return v.Robot.Client(found), nil
}

func (v *visit) rescueKey(ctx context.Context) (credentials.KeyPair, error) {
	return v.Secrets.KeyPair(ctx, v.host.Namespace, v.record.Claim.Credentials.Rescue, credentials.RescueKeyField)
}

func (v *visit) systemKey(ctx context.Context) (credentials.KeyPair, error) {
	return v.Secrets.KeyPair(ctx, v.host.Namespace, v.record.Claim.Credentials.System.SecretRef, "the machine's spec.sshSpec.secretRef")
}

func (v *visit) sshOff() bool { return v.record.Claim.Credentials.System.NoSSHAfterInstallImage }

func (v *visit) systemPorts() []int {
	spec := v.record.Claim.Credentials.System
	if spec.PortAfterCloudInit == 0 || spec.PortAfterCloudInit == spec.PortAfterInstallImage {
		return []int{spec.PortAfterInstallImage}
	}
	return []int{spec.PortAfterInstallImage, spec.PortAfterCloudInit}
}

// dial logs in at the first of the ports that answers.
func (v *visit) dial(ctx context.Context, ports []int, hostKeys []string, keys ...ssh.Signer) (login, error) {
	return rescue.Connect(ctx, v.Dial, rescue.Target{Address: v.record.Server.IPv4, Ports: ports, Keys: keys, HostKeys: hostKeys})
}

// dialAny logs in to whatever runs on the server. Nothing secret may be sent there.
func (v *visit) dialAny(ctx context.Context) (login, error) {
	key, err := v.rescueKey(ctx)
	if err != nil {
		return nil, err
	}
	keys, ports := []ssh.Signer{key}, []int{sshPort}
	if other, err := v.systemKey(ctx); err == nil && !v.sshOff() {
		keys = append(keys, other)
		ports = append(ports, slices.DeleteFunc(v.systemPorts(), func(port int) bool { return port == sshPort })...)
	}
	return v.dial(ctx, ports, nil, keys...)
}

// dialRescue logs in to the one boot of the rescue system that is on record.
func (v *visit) dialRescue(ctx context.Context) (login, error) {
	pinned := v.record.Claim.Rescue
	if pinned == nil || len(pinned.HostKeys) == 0 {
		return nil, errRescueLost
	}
	key, err := v.rescueKey(ctx)
	if err != nil {
		return nil, err
	}
	session, err := v.dial(ctx, []int{sshPort}, pinned.HostKeys, key)
	switch {
	case errors.Is(err, rescue.ErrHostKey) || errors.Is(err, rescue.ErrLogin):
		return nil, fmt.Errorf("%w: %w", errRescueLost, err)
	case err == nil && (!session.Rescue || session.BootID != pinned.BootID):
		session.Close()
		return nil, fmt.Errorf("%w: the host has rebooted", errRescueLost)
	default:
		v.proven = v.proven || err == nil
		return session, err
	}
}

// dialSystem logs in to the installed system.
func (v *visit) dialSystem(ctx context.Context) (login, error) {
	keys, err := v.systemKeys(ctx)
	if err != nil {
		return nil, err
	}
	return v.dialSystemWith(ctx, keys...)
}

// systemKeys returns the key in the Secret and the one before it. It fails if neither is to be had.
func (v *visit) systemKeys(ctx context.Context) (keys []ssh.Signer, _ error) {
	current, err := v.systemKey(ctx)
	if err == nil {
		keys = append(keys, current)
	}
	if kept, err := v.keptKey(ctx); err == nil {
		keys = append(keys, kept)
	}
	if len(keys) == 0 {
		return nil, err
	}
	return keys, nil
}

// dialSystemWith pins the host key if none is on record, provided that the system has the right name.
func (v *visit) dialSystemWith(ctx context.Context, keys ...ssh.Signer) (login, error) {
	claim := v.record.Claim
	session, err := v.dial(ctx, v.systemPorts(), claim.System.HostKeys, keys...)
	if err != nil {
		return nil, err
	}
	if session.Rescue {
		session.Close()
		return nil, fmt.Errorf("%w, which is the rescue system", errWrongSystem)
	}
	unpinned := len(claim.System.HostKeys) == 0
	if (unpinned && !session.IsSystem(claim.Hostname)) || v.contradictsClaim(rescue.Contents{Hostname: session.Hostname, Claim: session.Claim}) {
		session.Close()
		return nil, fmt.Errorf("%w, whose hostname is %q", errWrongSystem, session.Hostname)
	}
	if unpinned {
		claim.System.HostKeys = []string{session.Fingerprint()}
	}
	claim.System.BootID, claim.Restored, v.proven = session.BootID, false, true
	return session, nil
}

// isStranger reports whether a dial failed because a system other than the expected one may have answered.
func isStranger(err error) bool {
	return errors.Is(err, rescue.ErrHostKey) || errors.Is(err, rescue.ErrLogin) || errors.Is(err, errWrongSystem)
}

// troubled reports a failed contact with the host as progress, so that the state's deadline keeps running.
func troubled(what string, err error) (outcome, error) {
	if _, waiting := errors.AsType[*reconcile.WaitError](err); waiting {
		return outcome{}, err
	}
	return working("%s: %v", what, err)
}

// inRescue runs work in the rescue system on record. If that is gone, it starts again from retry.
func (v *visit) inRescue(ctx context.Context, retry infrav1.HostState, work func(login) (outcome, error)) (outcome, error) {
	const attempts = 3
	session, err := v.dialRescue(ctx)
	if errors.Is(err, errRescueLost) {
		claim := v.record.Claim
		claim.Rescue = nil
		if claim.Attempts++; claim.Attempts >= attempts {
			return failure(infrav1.RescueLostReason, "for the third time, %v", err), nil
		}
		return enter(retry)
	}
	if err != nil {
		return troubled("reaching the rescue system", err)
	}
	defer session.Close()
	return work(session)
}
