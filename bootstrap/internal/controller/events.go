package controller

import (
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/bootstrap/internal/token"
	"github.com/werft-capi/werft/bootstrap/internal/userdata"
)

const (
	eventNodeNotJoined     = "NodeNotJoined"
	eventTokenRecreated    = "BootstrapTokenRecreated"
	eventUpstreamInstalled = "UpstreamProviderInstalled"

	eventAction = "Bootstrap"
)

// warnIfLate reports a server that runs but has no Node. Nothing on the machine
// can reach us at that point, so all we can do is say where to look.
func (r *Reconciler) warnIfLate(p *pass) {
	if r.JoinWarningAfter == 0 || p.owner.startedAt == 0 || p.owner.joined || p.owner.deleting || p.memo.warnedLate {
		return
	}
	if left := p.owner.started().Add(r.JoinWarningAfter).Sub(r.Clock.Now()); left > 0 {
		p.wakeIn(left)
		return
	}
	logs := "/var/log/cloud-init-output.log"
	if userdata.Format(&p.config.Spec) == bootstrapv1.Ignition {
		logs = "journalctl -u kubeadm"
	}
	const note = "Machine %s has no Node %s after its server started. On the server, %s names a failed step; see also %s and journalctl -u kubelet. " +
		"If %s exists, kubeadm succeeded: check that the Node has the Machine's providerID"
	// People look at the Machine first.
	r.Recorder.Eventf(p.owner.machine, p.config, corev1.EventTypeWarning, eventNodeNotJoined, eventAction, note,
		p.owner.name, r.JoinWarningAfter, userdata.FailureFile, logs, userdata.SuccessFile)
	p.memo.warnedLate = true
}

func (r *Reconciler) noteTokenRecreated(p *pass, recreated token.Token) {
	r.Recorder.Eventf(p.config, nil, corev1.EventTypeNormal, eventTokenRecreated, eventAction,
		"Bootstrap token %s was missing from the workload cluster and has been created again", recreated)
}
