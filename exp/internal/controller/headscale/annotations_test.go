package headscale

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

func TestSetMoveBlock(t *testing.T) {
	const block = clusterctlv1.BlockMoveAnnotation
	for name, c := range map[string]struct {
		annotations map[string]string
		external    bool
		blocked     bool
	}{
		"a server that runs here":          {nil, false, true},
		"an external server":               {nil, true, false},
		"a paused one":                     {map[string]string{clusterv1.PausedAnnotation: "", block: blockPrefix + "ours"}, false, false},
		"someone else's block":             {map[string]string{clusterv1.PausedAnnotation: "", block: "theirs"}, false, true},
		"one whose pause a move has taken": {map[string]string{clusterctlv1.DeleteForMoveAnnotation: ""}, false, false},
	} {
		h := &meshv1.Headscale{ObjectMeta: metav1.ObjectMeta{Annotations: c.annotations}}
		if !c.external {
			h.Spec.Server = &meshv1.Server{}
		}
		setMoveBlock(h)
		assert.Equal(t, c.blocked, metav1.HasAnnotation(h.ObjectMeta, block), name)
	}
}

func TestSetOwnerID(t *testing.T) {
	for name, c := range map[string]struct{ annotation, inPolicy, want string }{
		"a new object gets one":               {"", "", "^[a-z0-9]{8,}$"},
		"the user's is kept":                  {"givenbyuser", "", "^givenbyuser$"},
		"a mistake is left to be reported":    {"not an ID", "", "^not an ID$"},
		"one in use replaces a removed one":   {"", "inpolicy", "^inpolicy$"},
		"one in use replaces an edited one":   {"givenbyuser", "inpolicy", "^inpolicy$"},
		"another spelling of it is no change": {"INPOLICY", "inpolicy", "^INPOLICY$"},
	} {
		h := &meshv1.Headscale{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{meshv1.OwnerIDAnnotation: c.annotation}}}
		h.Spec.External, h.Status.OwnerID = &meshv1.ExternalServer{}, c.inPolicy
		setOwnerID(h)
		assert.Regexp(t, c.want, h.Annotations[meshv1.OwnerIDAnnotation], name)
	}
}
