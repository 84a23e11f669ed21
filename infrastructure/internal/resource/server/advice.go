package server

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// locationAdvice says how to get a machine out of locations that Hetzner has closed. It is empty if there is no other
// to name, or if they are only fallbacks.
func locationAdvice(s *Scope, closed []string) string {
	spec, pinned := &s.Hetzner.Spec, s.Machine.Spec.FailureDomain != ""
	isListed := func(location string) bool { return slices.Contains(spec.ControlPlaneRegions, infrav1.Region(location)) }
	toLeave := slices.DeleteFunc(slices.Clone(closed), func(location string) bool { return !pinned && !isListed(location) })
	if len(toLeave) == 0 {
		return ""
	}
	zone := infrav1.Region(toLeave[0]).Zone()
	var open []string
	for _, region := range zone.Regions() {
		if !slices.Contains(closed, string(region)) {
			open = append(open, string(region))
		}
	}
	if len(open) == 0 && (spec.HCloudNetwork.Enabled || (s.ControlPlane() && spec.ControlPlaneLoadBalancer.Enabled)) {
		return fmt.Sprintf("the cluster is bound to %s, which has no other location: to avoid the wait, create a new cluster in another network zone", zone)
	}
	cause, where := "Hetzner takes no new servers in "+strings.Join(toLeave, " and "), regionsField(s)
	isOpen := func(region infrav1.Region) bool { return !slices.Contains(closed, string(region)) }
	switch {
	case pinned && !s.ControlPlane():
		where = "the failureDomain of the Machine's pool"
	case pinned && slices.ContainsFunc(spec.ControlPlaneRegions, isOpen):
		return fmt.Sprintf("%s: remove it from %s", cause, where)
	case len(open) > 0:
		if open = slices.DeleteFunc(open, isListed); len(open) == 0 {
			return "" // The machine has tried them all.
		}
	}
	return fmt.Sprintf("%s: put %s in its place, in %s", cause, cmp.Or(strings.Join(open, " or "), "another location"), where)
}

// regionsField says where the user sets the cluster's regions.
func regionsField(s *Scope) string {
	if fromTopology(s) {
		return "the Cluster's variable that sets controlPlaneRegions (in Werft's ClusterClass, regions)"
	}
	return "controlPlaneRegions of HetznerCluster " + s.Hetzner.Name
}

// fallbackAdvice names the fields that would give a machine further offerings.
func fallbackAdvice(s *Scope) string {
	switch {
	case s.Machine.Spec.FailureDomain != "":
		return "to avoid the wait, add another type to fallbackTypes"
	case fromTopology(s): // Werft's ClusterClass has no variable for fallbackLocations.
		return "to avoid the wait, add to fallbackTypes, or to " + regionsField(s)
	default:
		return "to avoid the wait, add to fallbackTypes or fallbackLocations"
	}
}

// specReasons are those whose fix may be a change to the machine's spec.
var specReasons = []string{
	infrav1.InvalidConfigurationReason, infrav1.ServerTypeNotFoundReason, infrav1.ServerTypeUnavailableReason, infrav1.ImageNotFoundReason,
	infrav1.ImageAmbiguousReason, infrav1.ImageTooLargeReason, infrav1.PlacementGroupNotFoundReason, infrav1.PlacementGroupFullReason,
	infrav1.EndpointUnreachableReason,
}

// withTemplateAdvice adds templateAdvice to an error whose fix may be a change to the machine's spec.
func withTemplateAdvice(s *Scope, err error) error {
	waits, _ := reconcile.Split(err)
	for _, wait := range waits {
		if slices.Contains(specReasons, wait.Reason) || (wait.Reason == infrav1.SSHKeyNotFoundReason && len(s.HCloudMachine.Spec.SSHKeys) > 0) {
			return errors.Join(err, templateAdvice(s, wait.Reason))
		}
	}
	return err
}

// templateAdvice says where a machine's spec is changed. It is nil for a machine that was not made from a template.
func templateAdvice(s *Scope, reason string) error {
	switch template := s.HCloudMachine.Annotations[clusterv1.TemplateClonedFromNameAnnotation]; {
	case template == "":
		return nil
	case fromTopology(s):
		return reconcile.Waitf(reason, "the machine's fields come from the ClusterClass: change them by the variables in the Cluster's spec.topology")
	default:
		return reconcile.Waitf(reason,
			"the machine's fields come from HCloudMachineTemplate %s, which is immutable: change them in a copy with a new name, and point the control plane or MachineDeployment at that", template)
	}
}

func fromTopology(s *Scope) bool {
	return metav1.HasLabel(s.Hetzner.ObjectMeta, clusterv1.ClusterTopologyOwnedLabel)
}
