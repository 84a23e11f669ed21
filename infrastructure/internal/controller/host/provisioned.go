package host

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/install"
)

// provisionedHandler looks after a host that is its machine's node.
type provisionedHandler struct {
	*scope
	ssh          *hostaccess.SSH
	robot        hostaccess.Robot
	verifier     verifier
	reboots      rebooter
	keys         keyRotator
	certificates certificateRenewer
	options      install.Options
}

// maintain handles state Provisioned. It contacts neither Robot nor the host unless something has changed.
func (h provisionedHandler) maintain(ctx context.Context) (result outcome, _ error) {
	if err := h.record.CompleteClaim(h.Consumer, h.options.SlowPoll()); err != nil {
		return outcome{}, err
	}
	if h.record.Server.Datacenter == "" {
		// With the server's address known, an outage of Robot is no fault of the host's.
		if err := h.completeServer(ctx); err != nil && h.record.Server.IPv4 == "" {
			return outcome{}, err
		} else if err != nil {
			result.requeueAfter = h.options.IdlePoll()
		}
	}
	if metav1.HasAnnotation(h.host.ObjectMeta, infrav1.RebootAnnotation) {
		return enter(infrav1.HostRebooting)
	}
	if !h.record.Claim.NoSSH() && !h.keys.ensure(ctx) {
		result.requeueAfter = h.options.RetryPoll()
	}
	if after := h.certificates.ensure(ctx); after > 0 {
		result.requeueAfter = min(after, cmp.Or(result.requeueAfter, after))
	}
	return result, nil
}

// completeServer asks Robot for what the record of an adopted or restored host lacks. An IPv6 address that is on
// record stays until the release: it is the one that a load balancer has as its target.
func (h provisionedHandler) completeServer(ctx context.Context) error {
	chosen := h.record.Server.IPv6
	server, err := h.robot.ReadIntoRecord(ctx)
	h.record.Server.IPv6 = cmp.Or(chosen, h.record.Server.IPv6)
	switch claim := h.record.Claim; {
	case h.checker.HostnameIsConstant() && infrav1.Hostname(server.Name) == infrav1.Hostname(infrav1.HostnamePrefix+claim.Machine):
		claim.Hostname = server.Name // It was installed before the annotation asked for a constant one.
	case server.Name == infrav1.Hostname(claim.Hostname):
		claim.Hostname = server.Name // It was installed without the dots in its machine's name.
	}
	return err
}

// reboot handles state Rebooting, which serves the reboot annotation. A new value of that escalates the reboot.
func (h provisionedHandler) reboot(ctx context.Context) (outcome, error) {
	reboot, plan := h.record.Claim.Reboot, rebootPlan{goal: "rebooting", connect: h.ssh.ConnectSystem}
	request, requested := h.host.Annotations[infrav1.RebootAnnotation]
	if reboot == nil {
		return h.planReboot(ctx, request)
	}
	back, seen, err := h.isBack(ctx, reboot)
	switch {
	case back:
		h.record.ConsumeAnnotation(infrav1.RebootAnnotation, request)
		return enter(infrav1.HostProvisioned)
	case !requested:
		return enter(infrav1.HostProvisioned)
	case err != nil:
		return outcome{}, err
	case request != reboot.Request:
		reboot.Request = request
		if reboot.SentAt != nil && reboot.Method != infrav1.RebootByHardware {
			return escalate(reboot, plan.goal, seen), nil
		}
	}
	return h.reboots.advance(ctx, plan, seen)
}

// planReboot puts the gentlest reboot that can work on record.
func (h provisionedHandler) planReboot(ctx context.Context, request string) (outcome, error) {
	claim := h.record.Claim
	claim.Reboot = &infrav1.HostReboot{Method: infrav1.RebootByHardware, FromNodeBootID: nodeBootID(h.Owner), Request: request}
	if !claim.NoSSH() {
		claim.Reboot.Method = infrav1.RebootBySoftware
		if session, err := h.ssh.ConnectSystem(ctx); err == nil {
			session.Close()
			claim.Reboot.Method = infrav1.RebootBySSH
		}
		claim.Reboot.FromBootID = claim.System.BootID
	}
	return inProgress("rebooting by %s", claim.Reboot.Method)
}

// isBack reports whether the host or its Node shows a new boot ID, and otherwise what was seen instead.
func (h provisionedHandler) isBack(ctx context.Context, reboot *infrav1.HostReboot) (back bool, seen string, _ error) {
	switch now := nodeBootID(h.Owner); {
	case reboot.FromNodeBootID != "" && now != "" && now != reboot.FromNodeBootID && reboot.SentAt != nil:
		return true, "", nil
	case h.record.Claim.NoSSH():
		// Without a Node, nothing could ever tell.
		return reboot.FromNodeBootID == "" && reboot.SentAt != nil, "the Node has not reported a new boot", nil
	case reboot.SentAt == nil && reboot.FromBootID == "":
		return false, "", nil
	}
	session, err := h.ssh.ConnectSystem(ctx)
	if hostaccess.IsOtherSystem(err) {
		return false, err.Error(), h.verifier.verifyIfUnknown(ctx)
	}
	if err != nil {
		return false, install.StableText(err), nil
	}
	session.Close()
	return session.BootID != reboot.FromBootID, "the host has not gone down yet", nil
}

// nodeBootID returns the boot that the kubelet reports, which Cluster API copies to the Machine. owner may be nil.
func nodeBootID(owner *clusterv1.Machine) string {
	if owner == nil || owner.Status.NodeInfo == nil {
		return ""
	}
	return owner.Status.NodeInfo.BootID
}
