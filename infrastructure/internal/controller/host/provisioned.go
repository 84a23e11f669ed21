package host

import (
	"context"
	"errors"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
)

// serve is where a host rests. It contacts neither Robot nor the host unless something has changed.
func (v *visit) serve(ctx context.Context) (outcome, error) {
	if err := v.completeClaim(); err != nil {
		return outcome{}, err
	}
	var later error
	if v.record.Server.Datacenter == "" {
		// The host was adopted. With its address known, Robot being away is no fault of the host's.
		if err := v.completeServer(ctx); err != nil && v.record.Server.IPv4 == "" {
			return outcome{}, err
		} else if err != nil {
			later = pass.Again(10 * v.slowPoll())
		}
	}
	if v.hasAnnotation(infrav1.RebootAnnotation) {
		return enter(infrav1.HostRebooting)
	}
	return outcome{}, errors.Join(later, v.ensureKey(ctx))
}

// reboot serves the reboot annotation. The host is back once it, or its Node, shows a new boot ID.
func (v *visit) reboot(ctx context.Context) (outcome, error) {
	l := ladder{goal: "rebooting", dial: v.dialSystem}
	claim := v.record.Claim
	request, requested := v.host.Annotations[infrav1.RebootAnnotation]
	if claim.Reboot == nil {
		return v.planReboot(ctx, request)
	}
	reboot := claim.Reboot
	back, seen, err := v.backFromReboot(ctx)
	switch {
	case back:
		v.consumeAnnotation(infrav1.RebootAnnotation, request)
		return enter(infrav1.HostProvisioned)
	case !requested:
		return enter(infrav1.HostProvisioned)
	case err != nil:
		return outcome{}, err
	case request != reboot.Request:
		reboot.Request = request
		if reboot.SentAt != nil && reboot.Method != infrav1.RebootByHardware {
			return v.escalate(l, seen)
		}
	}
	return v.climb(ctx, l, seen)
}

func (v *visit) planReboot(ctx context.Context, request string) (outcome, error) {
	reboot := &infrav1.HostReboot{Method: infrav1.RebootByHardware, FromNodeBootID: v.nodeBootID(), Request: request}
	if !v.sshOff() {
		reboot.Method = infrav1.RebootBySoftware
		if session, err := v.dialSystem(ctx); err == nil {
			session.Close()
			reboot.Method = infrav1.RebootBySSH
		}
		reboot.FromBootID = v.record.Claim.System.BootID
	}
	v.record.Claim.Reboot = reboot
	return working("rebooting by %s", reboot.Method)
}

// backFromReboot also says what it saw of a host that is not back.
func (v *visit) backFromReboot(ctx context.Context) (back bool, seen string, _ error) {
	reboot := v.record.Claim.Reboot
	if now := v.nodeBootID(); reboot.FromNodeBootID != "" && now != "" && now != reboot.FromNodeBootID && reboot.SentAt != nil {
		return true, "", nil
	}
	if v.sshOff() {
		// Without a Node, nothing could ever tell.
		return reboot.FromNodeBootID == "" && reboot.SentAt != nil, "the Node has not reported a new boot", nil
	}
	if reboot.SentAt == nil && reboot.FromBootID == "" {
		return false, "", nil
	}
	session, err := v.dialSystem(ctx)
	if isStranger(err) {
		return false, err.Error(), v.verifyStranger(ctx)
	}
	if err != nil {
		return false, err.Error(), nil
	}
	session.Close()
	return session.BootID != reboot.FromBootID, "the host has not gone down yet", nil
}

// nodeBootID is the boot that the kubelet reports, which Cluster API copies to the Machine.
func (v *visit) nodeBootID() string {
	if v.owner == nil || v.owner.Status.NodeInfo == nil {
		return ""
	}
	return v.owner.Status.NodeInfo.BootID
}
