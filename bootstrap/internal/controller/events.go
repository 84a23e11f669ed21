package controller

import (
	"context"
	"time"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
)

const eventAction = "Bootstrap"

var (
	eventNodeNotJoined     = reconcile.Event{Reason: "NodeNotJoined", Action: eventAction, Warning: true}
	eventTokenRecreated    = reconcile.Event{Reason: "BootstrapTokenRecreated", Action: eventAction}
	eventUpstreamInstalled = reconcile.Event{Reason: "UpstreamProviderInstalled", Action: eventAction, Warning: true}
)

// upstreamProvider is Cluster API's own. Two controllers on one config would each give it a token.
var upstreamProvider = providerconflict.Provider{
	Type: "bootstrap", Name: "kubeadm", DeploymentName: "capi-kubeadm-bootstrap-controller-manager",
	Title: "Cluster API's kubeadm bootstrap provider", Ours: ProviderName,
}

// upstreamIsInstalled also reports an installation in an event, because the status is then upstream's to write.
func upstreamIsInstalled(ctx context.Context, r reconcile.Runner, s *scope) (bool, error) {
	conflict, err := upstreamProvider.FindConflict(ctx, r.Client)
	if err != nil {
		return false, err
	}
	installed := conflict != ""
	if installed && !s.state.warnedUpstream {
		eventUpstreamInstalled.Emit(r.Recorder, s.config, "%s", conflict)
	}
	s.state.warnedUpstream = installed
	return installed, nil
}

// warnIfNotJoined emits one event for a server that has run for too long without a Node. Nothing on the machine
// can reach us at that point, so the event only says where to look.
func warnIfNotJoined(r reconcile.Runner, s *scope, after time.Duration) reconcile.Result {
	if after == 0 || s.owner.StartedAt == 0 || s.owner.Joined || s.owner.Deleting || s.state.warnedNotJoined {
		return reconcile.Result{}
	}
	if left := after - r.Clock.Since(time.Unix(s.owner.StartedAt, 0)); left > 0 {
		return reconcile.Result{RequeueAfter: left}
	}
	logs := "/var/log/cloud-init-output.log"
	if userdata.Format(&s.config.Spec) == bootstrapv1.Ignition {
		logs = "journalctl -u kubeadm"
	}
	const note = "Machine %s has no Node %s after its server started. On the server, %s names a failed step; see also %s and journalctl -u kubelet. " +
		"If %s exists, kubeadm succeeded: check that the Node has the Machine's providerID"
	// People look at the Machine first.
	eventNodeNotJoined.Emit(r.Recorder, s.owner.machine, note, s.owner.Name, after, userdata.FailureFile, logs, userdata.SuccessFile)
	s.state.warnedNotJoined = true
	return reconcile.Result{}
}
