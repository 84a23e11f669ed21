package host

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
)

// Werft and CAPH both give a server its Node's name in Robot before they touch it, and take the prefix off
// at the release. So the name tells whether a server is claimed, even if it is switched off.
func isClaimedName(name string) bool { return strings.HasPrefix(name, infrav1.HostnamePrefix) }

func releasedName(hostname string) string {
	return strings.TrimPrefix(hostname, infrav1.HostnamePrefix)
}

// hostname chooses the name of the claim's system.
func (v *visit) hostname() (string, error) {
	if v.owner != nil && v.owner.Status.NodeRef.IsDefined() {
		return v.owner.Status.NodeRef.Name, nil
	}
	running := v.record.Claim.System != nil
	name := infrav1.HostnamePrefix + v.machine.Name
	for _, obj := range []client.Object{v.cluster, v.machine} {
		constant, err := annotation.Bool(obj, infrav1.ConstantHostnameAnnotation)
		switch {
		case err != nil && !running:
			return "", err
		case running && v.record.AdoptedFrom != "" && v.host.Spec.CAPHStatus != nil:
			// CAPH named this system, and knows only this spelling.
			constant = obj.GetAnnotations()[infrav1.ConstantHostnameAnnotation] == "true"
		}
		if constant {
			name = infrav1.ConstantHostname(v.cluster.Name, v.host.Spec.ServerID)
		}
	}
	return name, nil
}

// hostnameIsConstant reports whether the cluster's other machines would give the server the same name.
func (v *visit) hostnameIsConstant() bool {
	claim := v.record.Claim
	return claim.Hostname == infrav1.ConstantHostname(claim.Cluster, v.host.Spec.ServerID)
}

// serverReadTTL lets the passes from the first check of a server to its first reboot share one request.
// Robot allows 200 an hour for reading and renaming servers.
const serverReadTTL = 30 * time.Second

// serverRead is Robot's last answer about a server. It is kept in memory only, so no backup brings it back.
type serverRead struct {
	robot.Server
	host  types.UID
	claim string
	at    time.Time
}

// robotServer reads the server from Robot, unless this claim did so moments ago.
func (v *visit) robotServer(ctx context.Context) (robot.Server, error) {
	stored, _ := v.serverReads.Load(v.host.Spec.ServerID)
	if last, found := stored.(serverRead); found && last.host == v.host.UID && last.claim == v.record.Claim.ID &&
		last.Ready && last.IPv4 != "" && v.Clock.Since(last.at) < serverReadTTL && v.mayReuseRead() {
		return last.Server, nil
	}
	api, err := v.robotClient(ctx)
	if err != nil {
		return robot.Server{}, err
	}
	server, err := api.Server(ctx, v.host.Spec.ServerID)
	if err == nil {
		v.serverReads.Store(v.host.Spec.ServerID, serverRead{server, v.host.UID, v.record.Claim.ID, v.Clock.Now()})
	}
	return server, err
}

func (v *visit) mayReuseRead() bool {
	return v.record.Review != nil || v.record.State == infrav1.HostPreparing || v.record.State == infrav1.HostRescuing
}

func (v *visit) forgetServerRead() { v.serverReads.Delete(v.host.Spec.ServerID) }

func (v *visit) rename(ctx context.Context, name string) error {
	api, err := v.robotClient(ctx)
	if err != nil {
		return err
	}
	stored, _ := v.serverReads.LoadAndDelete(v.host.Spec.ServerID)
	if err := api.Rename(ctx, v.host.Spec.ServerID, name); err != nil {
		return err
	}
	if last, found := stored.(serverRead); found {
		last.Name = name
		v.serverReads.Store(v.host.Spec.ServerID, last)
	}
	return nil
}
