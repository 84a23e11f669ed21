package netpol

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/internal/reconcile"
)

// sealAnnotation is a digest of a companion's spec and its source's. While it fits, neither has been edited.
const sealAnnotation = "werft-capi.github.io/seal"

// Translation is a companion, and what the author of its source should know.
type Translation struct {
	Companion *networkingv1.NetworkPolicy
	// Warning is a reconcile.WaitError if the companion allows less than was asked for.
	Warning error
}

// Translate returns the companion of a policy in the cluster named local. Together they allow what the policy alone
// would if the pods of the clusters that it names were local. The companion isolates exactly what the policy does.
//
// source is as the API server stores it, with its defaults. previous is the companion that exists, or nil.
func Translate(source, previous *networkingv1.NetworkPolicy, local string, others []Cluster) (Translation, error) {
	clusters, ofAnnotation := chosenClusters(source, local, others)
	wants, ofSelectors := wantsOf(source)
	warning := cmp.Or(ofAnnotation, ofSelectors)

	granted := grants{}
	for _, cluster := range clusters {
		if cluster.Unseen && previous != nil && previous.Annotations[sealAnnotation] == seal(source, previous) {
			granted.keep(&previous.Spec, cluster)
		}
		for _, w := range wants {
			if err := w.collect(cluster, granted); err != nil {
				return Translation{}, fmt.Errorf("listing the pods of Cluster %s: %w", cluster.Name, err)
			}
		}
	}

	companion := &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: source.Namespace, Name: CompanionName(source.Name),
			Labels:      map[string]string{meshv1.PolicyRoleLabel: meshv1.CompanionRole},
			Annotations: map[string]string{meshv1.CompanionOfAnnotation: source.Name},
			// The member's garbage collector then removes it even while the manager is down.
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy", Name: source.Name, UID: source.UID, Controller: new(true),
			}},
		},
		Spec: networkingv1.NetworkPolicySpec{PodSelector: source.Spec.PodSelector, PolicyTypes: source.Spec.PolicyTypes},
	}
	if !granted.writeTo(&companion.Spec) {
		warning = reconcile.Waitf(meshv1.TooManyPeersReason,
			"it selects more than %d remote addresses, and the rest are not allowed: split the policy, or allow whole clusters with an ipBlock", MaxAddresses)
	}
	companion.Annotations[sealAnnotation] = seal(source, companion)
	if warning != nil {
		companion.Annotations[meshv1.WarningAnnotation] = warning.Error()
	}
	// A client decodes the reply into the object, and so far it shares memory with the source.
	return Translation{Companion: companion.DeepCopy(), Warning: warning}, nil
}

func seal(source, companion *networkingv1.NetworkPolicy) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode([]networkingv1.NetworkPolicySpec{source.Spec, companion.Spec}) // Neither can fail.
	return fmt.Sprintf("%.12x", digest.Sum(nil))
}

// CompanionName has at most 63 characters, because enforcers put a policy's name into labels and iptables comments.
func CompanionName(source string) string {
	return agentconfig.Label(source, 49, source) + "-mesh"
}

// SourceOf returns the name of the policy of which this one is the companion. Someone's copy of one is none.
func SourceOf(policy *networkingv1.NetworkPolicy) (name string, isCompanion bool) {
	name = policy.Annotations[meshv1.CompanionOfAnnotation]
	if owner := metav1.GetControllerOfNoCopy(policy); name == "" && owner != nil {
		name = owner.Name
	}
	return name, name != "" && policy.Name == CompanionName(name)
}
