package migration_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/migration"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/test/released"
)

func migrated(t *testing.T, text string) infrav1.Record {
	var r infrav1.Record
	require.NoError(t, json.Unmarshal([]byte(text), &r))
	migration.Record(&r)
	return r
}

func TestEveryKindOfAdditionIsRead(t *testing.T) {
	assert.Equal(t, infrav1.Record{
		OwnerID: "id", HetznerCluster: "demo", TokenDigest: "digest",
		LabelKeys: []string{"example.com/team", "tier"}, PlaceholderKeys: []string{"id"}, Firewalls: []int64{5000000012},
		Network: infrav1.NetworkRecord{
			Subnets: []string{"10.0.0.0/24"},
			Routes:  []infrav1.RouteRecord{{Destination: "0.0.0.0/0", Gateway: "10.0.0.2"}},
		},
		LoadBalancer: infrav1.LoadBalancerRecord{
			ServicePorts: []int{443, 65535}, IPTargets: []string{"192.0.2.1", "2001:db8::1"}, Attachments: []int64{5000000001},
			FormerAlgorithm: "least_connections", FormerlyPublic: true, ProxyProtocol: true, HTTPHealthCheck: true,
		},
	}, migrated(t, `{"ownerID": "id", "hetznerCluster": "demo", "tokenDigest": "digest", "additions": [
		{"kind": "Label", "value": "example.com/team"}, {"kind": "Label", "value": "tier"},
		{"kind": "SSHKey", "value": "id"},
		{"kind": "Firewall", "value": "5000000012"},
		{"kind": "Subnet", "value": "10.0.0.0/24"},
		{"kind": "Route", "value": "0.0.0.0/0 via 10.0.0.2"},
		{"kind": "Service", "value": "443"}, {"kind": "Service", "value": "65535"},
		{"kind": "Target", "value": "192.0.2.1"}, {"kind": "Target", "value": "2001:db8::1"},
		{"kind": "Attachment", "value": "5000000001"},
		{"kind": "Setting", "value": "algorithm=least_connections"}, {"kind": "Setting", "value": "public=true"},
		{"kind": "Switch", "value": "proxyProtocol"}, {"kind": "Switch", "value": "httpHealthCheck"}]}`))
}

func TestMalformedAdditionIsDroppedAndTheRestIsRead(t *testing.T) {
	for kind, values := range map[string][]string{
		"Label":      {""},
		"SSHKey":     {""},
		"Firewall":   {"", "0", "-1", "web", "99999999999999999999"},
		"Subnet":     {"", "10.0.0.0", "10.0.0.0/33"},
		"Route":      {"", "10.0.0.0/8", "10.0.0.0/8 via", "10.0.0.0/8 via nat", "10.0.0.0 via 10.0.0.2"},
		"Service":    {"", "0", "65536", "https"},
		"Target":     {"", "invalid IP", "192.0.2.0/24"},
		"Attachment": {"", "0", "1.5"},
		"Setting":    {"", "algorithm", "algorithm=", "public=", "type=lb11"},
		"Switch":     {"", "other"},
		"Volume":     {"1"},
	} {
		for _, value := range values {
			r := infrav1.Record{Additions: []infrav1.Addition{{Kind: kind, Value: value}, {Kind: "Label", Value: "team"}}}
			migration.Record(&r)
			assert.Equal(t, infrav1.Record{LabelKeys: []string{"team"}}, r, "%s %q", kind, value)
		}
	}
}

func TestRecordInBothFormatsLosesNeither(t *testing.T) {
	r := migrated(t, `{"firewalls": [1], "additions": [{"kind": "Firewall", "value": "2"}]}`)
	assert.Equal(t, infrav1.Record{Firewalls: []int64{1, 2}}, r)
}

func TestReleasedRecordsAreReadWholeFromEitherCopy(t *testing.T) {
	released.ForEach(t, func(t *testing.T, recording *released.Recording) {
		var objects []record.Object
		for _, obj := range recording.Management.OfKind("HetznerCluster") {
			objects = append(objects, released.As[infrav1.HetznerCluster](t, obj))
		}
		for _, obj := range recording.Management.OfKind("HCloudMachine") {
			objects = append(objects, released.As[infrav1.HCloudMachine](t, obj))
		}
		require.NotEmpty(t, objects)
		for _, obj := range objects {
			stored, r := obj.StatusRecord().DeepCopy(), record.Of(obj)
			require.NotEmpty(t, r.OwnerID, obj.GetName())
			obj.SetAnnotations(nil)
			assert.Equal(t, r, record.Of(obj), obj.GetName())
			assert.Equal(t, stored, obj.StatusRecord(), "reading leaves the object as it is")
			for _, addition := range stored.Additions {
				without := obj.StatusRecord()
				without.Additions = nil
				for _, other := range stored.Additions {
					if other != addition {
						without.Additions = append(without.Additions, other)
					}
				}
				assert.NotEqual(t, r, record.Of(obj), "%v of %s has no effect", addition, obj.GetName())
			}
		}
	})
}

func TestMissingRoleIsTheOriginalOne(t *testing.T) {
	const future infrav1.ResourceRole = "service"
	assert.True(t, migration.HasRole(nil, infrav1.ControlPlaneLoadBalancerRole))
	assert.False(t, migration.HasRole(nil, future))
	labels := map[string]string{infrav1.RoleLabel: string(future)}
	assert.True(t, migration.HasRole(labels, future))
	assert.False(t, migration.HasRole(labels, infrav1.ControlPlaneLoadBalancerRole))
}

func TestMissingRoleAloneIsNoDifference(t *testing.T) {
	type labels = map[string]string
	const role = infrav1.RoleLabel
	for name, test := range map[string]struct {
		have, want labels
		same       bool
	}{
		"equal":                     {labels{role: "machine"}, labels{role: "machine"}, true},
		"only the role is missing":  {labels{"a": "b"}, labels{"a": "b", role: "machine"}, true},
		"another label differs too": {labels{"a": "b"}, labels{"a": "c", role: "machine"}, false},
		"all labels are missing":    {nil, labels{"a": "b", role: "machine"}, false},
		"a new role is missing":     {labels{"a": "b"}, labels{"a": "b", role: "service"}, false},
		"the role is to go":         {labels{role: "machine"}, labels{}, false},
	} {
		assert.Equal(t, test.same, migration.SameLabels(test.have, test.want), name)
	}
}
