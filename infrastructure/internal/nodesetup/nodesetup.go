// Package nodesetup adds to a machine's bootstrap data what prepares its node for kubeadm. The program that runs on
// the node is in the folder program. It is Python, which every image with cloud-init has.
package nodesetup

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
)

// Applies reports whether a machine of the cluster gets the set-up if it is created now. An invalid annotation
// counts as missing here, and keeps the machine from being created.
func Applies(hetzner *infrav1.HetznerCluster, machine metav1.Object) bool {
	skip, _ := annotation.Bool(machine, infrav1.SkipNodeSetupAnnotation)
	return hetzner.Spec.NodeSetup.Enabled && !skip
}
