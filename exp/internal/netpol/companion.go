// Package netpol computes the NetworkPolicies that carry a policy across the members of a mesh. It has no client.
package netpol

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/internal/usertext"
)

// digestAnnotation is a digest of a companion's spec and its source's. While it matches, neither has been edited.
const digestAnnotation = "werft-capi.github.io/seal"

// Translation is a companion, and what the author of its source should know.
type Translation struct {
	Companion *networkingv1.NetworkPolicy
	// Warning is nil unless the companion allows less than was asked for.
	Warning *Warning
}

// Warning is the reason and the message of an event or a condition.
type Warning struct{ Reason, Message string }

func warnf(reason, format string, args ...any) *Warning {
	return &Warning{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Translate returns the companion of a policy in the cluster named local. Together they allow what the policy alone
// would if the pods of the clusters that it names were local. The companion isolates exactly what the policy does.
//
// source is as the API server stores it, with its defaults. previous is the companion that exists, or nil.
func Translate(source, previous *networkingv1.NetworkPolicy, local string, others []Cluster) (Translation, error) {
	clusters, ofAnnotation := chosenClusters(source, local, others)
	queries, ofSelectors := peerQueriesOf(source)
	warning := cmp.Or(ofAnnotation, ofSelectors)

	granted := grants{}
	for _, cluster := range clusters {
		if cluster.Unseen && previous != nil && previous.Annotations[digestAnnotation] == specDigest(source, previous) {
			granted.keep(&previous.Spec, cluster)
		}
		for _, q := range queries {
			if err := q.collect(cluster, granted); err != nil {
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
		warning = warnf(meshv1.TooManyPeersReason,
			"it selects more than %d remote addresses, and the rest are not allowed: split the policy, or allow whole clusters with an ipBlock", MaxAddresses)
	}
	companion.Annotations[digestAnnotation] = specDigest(source, companion)
	if warning != nil {
		companion.Annotations[meshv1.WarningAnnotation] = warning.Message
	}
	// A client decodes the reply into the object, and so far it shares memory with the source.
	return Translation{Companion: companion.DeepCopy(), Warning: warning}, nil
}

func specDigest(source, companion *networkingv1.NetworkPolicy) string {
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

// OptedIn reports whether a policy, which may be nil, asks for a companion.
func OptedIn(policy *networkingv1.NetworkPolicy) bool {
	if policy == nil || !policy.DeletionTimestamp.IsZero() {
		return false
	}
	_, annotated := policy.Annotations[meshv1.PeerClustersAnnotation]
	_, isCompanion := SourceOf(policy)
	return annotated && !isCompanion
}

// chosenClusters returns those of others that a policy's annotation names. A mistake never widens the choice.
func chosenClusters(policy *networkingv1.NetworkPolicy, local string, others []Cluster) (_ []Cluster, warning *Warning) {
	names := strings.FieldsFunc(strings.ToLower(usertext.Value(policy.Annotations[meshv1.PeerClustersAnnotation])),
		func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if slices.Equal(names, []string{meshv1.AllClusters}) {
		return others, nil
	}
	if len(names) == 0 || slices.Contains(names, meshv1.AllClusters) {
		return nil, warnf(meshv1.InvalidPeerClustersReason,
			"no remote pod is allowed: set the annotation %s either to * or to names of Clusters, as in east,west", meshv1.PeerClustersAnnotation)
	}
	for _, name := range names {
		if name != local && !slices.ContainsFunc(others, func(c Cluster) bool { return c.Name == name }) {
			warning = warnf(meshv1.UnknownPeerClusterReason,
				"the peer cluster %.100q is not a member of the mesh: write the name of a member's Cluster, or * for all", name)
			break
		}
	}
	return slices.DeleteFunc(slices.Clone(others), func(c Cluster) bool { return !slices.Contains(names, c.Name) }), warning
}
