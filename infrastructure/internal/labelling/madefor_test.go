package labelling

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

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
