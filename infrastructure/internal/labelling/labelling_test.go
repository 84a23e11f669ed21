package labelling

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestParseTakesListsAsPeopleWriteThem(t *testing.T) {
	labels, err := Parse("\uFEFF team = a,\r\nexample.com/tier=\nflag,\n")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"team": "a", "example.com/tier": "", "flag": ""}, labels)
}

func TestParseRefusesWhatCouldPassForOursOrForASelector(t *testing.T) {
	for _, text := range []string{infrav1.OwnerLabel + "=x", "caph-cluster-other=owned", "machine_type=worker", "hetzner.cloud/a=b", "a!=b", "a in (b)", "a=b=c"} {
		_, err := Parse(text)
		assert.Error(t, err, text)
	}
}

func TestParseRefusesTooManyLabels(t *testing.T) {
	var text strings.Builder
	for i := range maxLabels {
		fmt.Fprintf(&text, "key%d=value,", i)
	}
	labels, err := Parse(text.String())
	require.NoError(t, err)
	assert.Len(t, labels, maxLabels)
	_, err = Parse(text.String() + "one=more")
	assert.ErrorContains(t, err, "more than 256 labels")
}

func TestMergeRemovesOnlyWhatWeAdded(t *testing.T) {
	merged := Merge(map[string]string{"theirs": "1", "retired": "1", "kept": "old"}, map[string]string{"kept": "new"}, []string{"retired", "kept"})
	assert.Equal(t, map[string]string{"theirs": "1", "kept": "new"}, merged)
}

func TestClusterWithALongNameGetsOnlyValidLabels(t *testing.T) {
	cluster := &infrav1.HetznerCluster{}
	cluster.Name = strings.Repeat("n", 51)
	assert.Equal(t, map[string]string{infrav1.OwnerLabel: "id", infrav1.RoleLabel: "control-plane"}, ForCluster(cluster, "id", infrav1.ControlPlaneLoadBalancerRole))
}

func TestOtherCluster(t *testing.T) {
	for name, test := range map[string]struct {
		resource string
		marks    []string
		want     string
	}{
		"no label":                           {resource: "other"},
		"our label, whatever the name":       {resource: "other", marks: []string{"prod"}},
		"another's label, whatever the name": {resource: "prod", marks: []string{"other"}, want: "other"},
		"both labels and our name":           {resource: "prod-nodes", marks: []string{"prod", "prod-eu"}},
		"both labels and the longer name":    {resource: "prod-eu-nodes", marks: []string{"prod", "prod-eu"}, want: "prod-eu"},
		"both labels and neither name":       {resource: "front", marks: []string{"prod", "other"}, want: "other"},
	} {
		labels := map[string]string{"team": "owned"}
		for _, cluster := range test.marks {
			MarkCluster(labels, cluster)
		}
		assert.Equal(t, test.want, OtherCluster(test.resource, labels, "prod"), name)
	}
}
