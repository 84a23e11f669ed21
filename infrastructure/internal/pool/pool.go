// Package pool decides which host a machine may claim.
package pool

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Pool is all hosts and machines, of any namespace: a server is the same under any name.
type Pool struct {
	Hosts    []infrav1.HetznerBareMetalHost
	Machines []infrav1.HetznerBareMetalMachine
}

// Rival returns a hold if anything but host and its machine, which may be unnamed, lays claim to its server.
func (p Pool) Rival(host *infrav1.HetznerBareMetalHost, machine string) *reconcile.WaitError {
	var rivals []string
	for i := range p.Hosts {
		if other := &p.Hosts[i]; other.Spec.ServerID == host.Spec.ServerID && client.ObjectKeyFromObject(other) != client.ObjectKeyFromObject(host) {
			rivals = append(rivals, "HetznerBareMetalHost "+client.ObjectKeyFromObject(other).String())
		}
	}
	for i := range p.Machines {
		if other := &p.Machines[i]; other.ServerID() == host.Spec.ServerID && (other.Namespace != host.Namespace || other.Name != machine) {
			rivals = append(rivals, "HetznerBareMetalMachine "+client.ObjectKeyFromObject(other).String())
		}
	}
	if len(rivals) == 0 {
		return nil
	}
	return reconcile.Waitf(infrav1.DuplicateServerReason, "server %d also belongs to %s: nothing is written to it until one of the two is deleted",
		host.Spec.ServerID, slices.Min(rivals))
}

// Withheld returns a hold if a host that has no machine is not to get one.
func Withheld(host *infrav1.HetznerBareMetalHost) *reconcile.WaitError {
	_, err := host.Record()
	_, broken := host.Annotations[infrav1.PermanentErrorAnnotation]
	switch {
	case err != nil:
		return reconcile.Waitf(infrav1.RecordDamagedReason, "%v: restore it from a backup, or remove it", err)
	case host.InMaintenance():
		return reconcile.Waitf(infrav1.MaintenanceReason, "spec.maintenanceMode is on")
	case broken:
		return reconcile.Waitf(infrav1.PermanentErrorReason, "the host failed (see status.lastFailure) or a remediation retired it: remove the annotation %s once the cause is gone", infrav1.PermanentErrorAnnotation)
	case host.StrandedByCAPH():
		return reconcile.Waitf(string(infrav1.HostNeedsReview), "CAPH left the host in state %q without a machine: remove spec.status if the server may be installed anew",
			host.CAPHState().ProvisioningState)
	default:
		return nil
	}
}

// Unclaimed reports whether the host has neither a machine nor work left from one.
func Unclaimed(host *infrav1.HetznerBareMetalHost) bool {
	record, err := host.Record()
	return err == nil && record.Claim == nil && host.Spec.ConsumerRef == nil && host.DeletionTimestamp.IsZero()
}

// Request is what a machine needs of a host.
type Request struct {
	Machine *infrav1.HetznerBareMetalMachine
	// WatchFilter is the shard that the host must be in, if there are shards.
	WatchFilter string
}

// Pick returns one of the best hosts for the request, or a hold that says why there is none. The choice is
// random, so that machines that ask at once seldom want the same.
func (p Pool) Pick(request Request) (*infrav1.HetznerBareMetalHost, error) {
	selector, err := Selector(request.Machine.Spec.HostSelector)
	if err != nil {
		return nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "spec.hostSelector: %v", err)
	}
	layout := disks.LayoutOf(request.Machine.Spec.InstallImage)
	objections := map[string]int{}
	ranked := map[int][]*infrav1.HetznerBareMetalHost{}
	for i := range p.Hosts {
		host := &p.Hosts[i]
		if host.Namespace != request.Machine.Namespace {
			continue
		}
		if why := p.objection(host, request, selector); why != "" {
			objections[why]++
		} else {
			ranked[rank(host, layout)] = append(ranked[rank(host, layout)], host)
		}
	}
	if len(ranked) == 0 {
		return nil, noHost(objections)
	}
	best := ranked[slices.Min(slices.Collect(maps.Keys(ranked)))]
	return best[rand.N(len(best))], nil
}

func (p Pool) objection(host *infrav1.HetznerBareMetalHost, request Request, selector labels.Selector) string {
	_, paused := host.Annotations[clusterv1.PausedAnnotation]
	switch {
	case !selector.Matches(labels.Set(host.Labels)):
		return "not selected by spec.hostSelector"
	case !Unclaimed(host):
		return "in use"
	case Withheld(host) != nil:
		return "withheld (" + Withheld(host).Reason + ")"
	case paused:
		return "paused"
	case request.WatchFilter != "" && host.Labels[clusterv1.WatchLabel] != request.WatchFilter:
		return "without this manager's watch filter label"
	case !disks.Suit(host.Spec.RootDeviceHints, disks.LayoutOf(request.Machine.Spec.InstallImage)):
		return "with rootDeviceHints that do not suit swraid"
	case p.Rival(host, "") != nil:
		return "withheld (" + infrav1.DuplicateServerReason + ")"
	default:
		return ""
	}
}

// rank is lower for a host that is likelier to be installed without a person's help.
func rank(host *infrav1.HetznerBareMetalHost, layout disks.Layout) int {
	if record, _ := host.Record(); record.Review != nil {
		return 3
	}
	if !disks.Hinted(host.Spec.RootDeviceHints) {
		return 2
	}
	if host.Status.Hardware != nil {
		if _, err := disks.Select(host.Status.Hardware.Disks, host.Spec.RootDeviceHints, layout); err != nil {
			return 2
		}
	}
	if host.Status.LastFailure != nil {
		return 1
	}
	return 0
}

func noHost(objections map[string]int) *reconcile.WaitError {
	if len(objections) == 0 {
		return reconcile.Waitf(infrav1.NoHostAvailableReason, "the namespace has no HetznerBareMetalHost: add one")
	}
	var counts []string
	for _, why := range slices.Sorted(maps.Keys(objections)) {
		counts = append(counts, fmt.Sprintf("%d %s", objections[why], why))
	}
	return reconcile.Waitf(infrav1.NoHostAvailableReason, "no host can be claimed: %s. Add a HetznerBareMetalHost, or free one", strings.Join(counts, ", "))
}

// Selector turns a host selector into a label selector.
func Selector(spec infrav1.HostSelector) (labels.Selector, error) {
	selector, err := labels.ValidatedSelectorFromSet(spec.MatchLabels)
	if err != nil {
		return nil, err
	}
	for _, expression := range spec.MatchExpressions {
		operator := selection.Operator(strings.ToLower(expression.Operator))
		if operator == "doesnotexist" {
			operator = selection.DoesNotExist
		}
		requirement, err := labels.NewRequirement(expression.Key, operator, expression.Values)
		if err != nil {
			return nil, err
		}
		selector = selector.Add(*requirement)
	}
	return selector, nil
}
