package headscale

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/server"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/ownerid"
)

// blockPrefix tells our block of a move from one that someone else has set.
const blockPrefix = "werft-mesh: "

// setMoveBlock keeps clusterctl move from taking a server away from its data. A paused Headscale may move, since
// it arrives paused and so starts on no empty claim. The annotation has to be there at all other times: clusterctl
// waits only for the objects that had it before it paused the Clusters.
func setMoveBlock(h *meshv1.Headscale) {
	const key = clusterctlv1.BlockMoveAnnotation
	message, blocked := h.Annotations[key]
	switch paused := annotations.HasPaused(h); {
	case h.Spec.Server == nil || !h.DeletionTimestamp.IsZero():
	case metav1.HasAnnotation(h.ObjectMeta, clusterctlv1.DeleteForMoveAnnotation):
		// A move's mark has replaced the pause, and a second run of that move must get through.
	case paused && strings.HasPrefix(message, blockPrefix):
		delete(h.Annotations, key)
	case !paused && !blocked:
		metav1.SetMetaDataAnnotation(&h.ObjectMeta, key, blockPrefix+fmt.Sprintf(
			"a move stops this server, and leaves its database and keys behind on claim %s. "+
				"After the move, copy the claim's files to the target and unpause the Headscale there; without the copy, all nodes have to register again. "+
				"To go on, pause it: %s",
			server.Claim(h).Name, kubectl.Annotate(h, clusterv1.PausedAnnotation, "")))
	}
}

// setOwnerID gives a Headscale with an external server its ID, and puts back one that the server's policy has.
// It must be saved before anything is marked with the ID.
func setOwnerID(h *meshv1.Headscale) {
	text := h.Annotations[meshv1.OwnerIDAnnotation]
	given, _ := ownerid.Parse(text)
	if h.Spec.External != nil && (text == "" || cmp.Or(h.Status.OwnerID, given) != given) {
		metav1.SetMetaDataAnnotation(&h.ObjectMeta, meshv1.OwnerIDAnnotation, cmp.Or(h.Status.OwnerID, ownerid.New()))
	}
}
