// Package netpol computes the NetworkPolicies that carry a policy across the members of a mesh. It has no client.
package netpol

import (
	"slices"
	"strings"
	"unicode"

	networkingv1 "k8s.io/api/networking/v1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/usertext"
)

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
func chosenClusters(policy *networkingv1.NetworkPolicy, local string, others []Cluster) (_ []Cluster, warning error) {
	names := strings.FieldsFunc(strings.ToLower(usertext.Value(policy.Annotations[meshv1.PeerClustersAnnotation])),
		func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if slices.Equal(names, []string{meshv1.AllClusters}) {
		return others, nil
	}
	if len(names) == 0 || slices.Contains(names, meshv1.AllClusters) {
		return nil, reconcile.Waitf(meshv1.InvalidPeerClustersReason,
			"no remote pod is allowed: set the annotation %s either to * or to names of Clusters, as in east,west", meshv1.PeerClustersAnnotation)
	}
	for _, name := range names {
		if name != local && !slices.ContainsFunc(others, func(c Cluster) bool { return c.Name == name }) {
			warning = reconcile.Waitf(meshv1.UnknownPeerClusterReason,
				"the peer cluster %.100q is not a member of the mesh: write the name of a member's Cluster, or * for all", name)
			break
		}
	}
	return slices.DeleteFunc(slices.Clone(others), func(c Cluster) bool { return !slices.Contains(names, c.Name) }), warning
}
