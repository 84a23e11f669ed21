package networkspec

import (
	"testing"

	"github.com/stretchr/testify/assert"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

type spec = infrav1.HetznerClusterSpec

func cluster(edit func(*spec)) *infrav1.HetznerCluster {
	c := &infrav1.HetznerCluster{Spec: spec{
		ControlPlaneRegions:      []infrav1.Region{"fsn1"},
		ControlPlaneLoadBalancer: infrav1.LoadBalancerSpec{Enabled: true, Region: "nbg1"},
		HCloudNetwork:            infrav1.NetworkSpec{Enabled: true, CIDRBlock: "10.0.0.0/16", SubnetCIDRBlock: "10.0.0.0/24", NetworkZone: "eu-central"},
	}}
	edit(&c.Spec)
	return c
}

func valid(*spec)           {}
func hostBits(s *spec)      { s.HCloudNetwork.CIDRBlock = "10.0.0.1/16" }
func subnetOutside(s *spec) { s.HCloudNetwork.SubnetCIDRBlock = "10.1.0.0/24" }
func otherZone(s *spec)     { s.HCloudNetwork.NetworkZone = "us-east" }

func TestCheckNamesTheFieldsThatHetznerWouldRefuse(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(*spec)
		fields []string
	}{
		"valid":                     {valid, nil},
		"host bits":                 {hostBits, nil},
		"no network":                {func(s *spec) { s.HCloudNetwork = infrav1.NetworkSpec{} }, nil},
		"the user's network":        {func(s *spec) { subnetOutside(s); s.HCloudNetwork.Name = "theirs" }, nil},
		"a public range":            {func(s *spec) { s.HCloudNetwork.CIDRBlock = "11.0.0.0/16" }, []string{"spec.hcloudNetwork.cidrBlock"}},
		"a subnet outside":          {subnetOutside, []string{"spec.hcloudNetwork.subnetCidrBlock"}},
		"locations in another zone": {otherZone, []string{"spec.controlPlaneRegions", "spec.controlPlaneLoadBalancer.region"}},
	} {
		var fields []string
		for _, err := range Check(&cluster(c.edit).Spec) {
			fields = append(fields, err.Field)
		}
		assert.Equal(t, c.fields, fields, name)
	}
}

func TestOnlyAnUnusableRangeMayChange(t *testing.T) {
	assert.Empty(t, CheckUpdate(cluster(hostBits), cluster(valid)), "another spelling")
	assert.Empty(t, CheckUpdate(cluster(subnetOutside), cluster(valid)))
	assert.NotEmpty(t, CheckUpdate(cluster(valid), cluster(subnetOutside)))
	inUse := cluster(subnetOutside)
	inUse.Status.Network.ID = 1
	assert.NotEmpty(t, CheckUpdate(inUse, cluster(valid)), "a subnet in use")
}
