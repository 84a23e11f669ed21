package admission

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestLocationChangesOnlyBeforeTheClusterComesUp(t *testing.T) {
	type cluster = infrav1.HetznerCluster
	hasResources := func(c *cluster) {
		c.Annotations = map[string]string{infrav1.RecordAnnotation: `{"ownerID":"owner","tokenDigest":"digest"}`}
	}
	reconciled := func(c *cluster) { c.Status.Record.OwnerID = "owner" }
	hasHost := func(c *cluster) { c.Spec.ControlPlaneEndpoint = &infrav1.Endpoint{Host: "192.0.2.1", Port: 443} }
	refused := func(c *cluster) {
		c.Status.Conditions = []metav1.Condition{{Type: infrav1.LoadBalancerReadyCondition, Reason: infrav1.SoldOutReason}}
	}
	hasLoadBalancer := func(c *cluster) {
		c.Status.ControlPlaneLoadBalancer = &infrav1.LoadBalancerStatus{ID: 1, Region: "fsn1"}
	}
	hasTarget := func(c *cluster) { c.Status.ControlPlaneLoadBalancer.Targets = []infrav1.TargetStatus{{Type: "server"}} }
	locate := func(c *cluster, region infrav1.Region) *cluster {
		c = c.DeepCopy()
		c.Spec.ControlPlaneRegions, c.Spec.ControlPlaneLoadBalancer.Region, c.Spec.HCloudNetwork.NetworkZone = []infrav1.Region{region}, region, region.Zone()
		return c
	}
	for name, test := range map[string]struct {
		state               []func(*cluster)
		inZone, acrossZones bool
	}{
		"new":                                {nil, true, true},
		"only the network exists":            {[]func(*cluster){hasResources, reconciled}, true, true},
		"the user's host, create refused":    {[]func(*cluster){hasResources, reconciled, hasHost, refused}, true, true},
		"the load balancer has no target":    {[]func(*cluster){hasResources, reconciled, hasHost, hasLoadBalancer}, true, false},
		"running":                            {[]func(*cluster){hasResources, reconciled, hasHost, hasLoadBalancer, hasTarget}, false, false},
		"running, host emptied":              {[]func(*cluster){hasResources, reconciled, hasLoadBalancer, hasTarget}, false, false},
		"moved":                              {[]func(*cluster){hasResources, hasHost}, false, false},
		"moved, host emptied":                {[]func(*cluster){hasResources}, false, false},
		"moved, load balancers not yet read": {[]func(*cluster){hasResources, hasHost, reconciled}, false, false},
		"moved before its adoption":          {[]func(*cluster){hasHost}, false, false},
		"in the user's network":              {[]func(*cluster){func(c *cluster) { c.Status.Network.Existing = true }}, true, false},
		"without a load balancer":            {[]func(*cluster){func(c *cluster) { c.Spec.ControlPlaneLoadBalancer.Enabled = false }}, true, false},
		"a zone that never fitted":           {[]func(*cluster){func(c *cluster) { c.Spec.HCloudNetwork.NetworkZone = "us-west" }}, true, true},
		"no network, and a load balancer":    {[]func(*cluster){hasLoadBalancer, func(c *cluster) { c.Spec.HCloudNetwork.Enabled = false }}, true, false},
		"back to the load balancer's place":  {[]func(*cluster){hasLoadBalancer, hasTarget, func(c *cluster) { c.Status.ControlPlaneLoadBalancer.Region = "nbg1" }}, true, false},
	} {
		before := &cluster{}
		before.Spec.ControlPlaneLoadBalancer.Enabled, before.Spec.HCloudNetwork.Enabled = true, true
		before = locate(before, "fsn1")
		for _, change := range test.state {
			change(before)
		}
		for region, want := range map[infrav1.Region]bool{"nbg1": test.inZone, "ash": test.acrossZones} {
			after := locate(before, region)
			errs := slices.Concat(checkRegionUpdate(before, after), checkZoneUpdate(before, after))
			assert.Equal(t, want, len(errs) == 0, "%s, to %s: %v", name, region, errs)
		}
		assert.Empty(t, slices.Concat(checkRegionUpdate(before, before), checkZoneUpdate(before, before)), name)
	}
}
