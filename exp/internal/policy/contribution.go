package policy

import (
	"fmt"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// Contribution is an addition to a policy that is taken whole or not at all. It can only add.
type Contribution struct {
	// Source identifies it, also in messages.
	Source string
	// Tags are declared, with no owner.
	Tags []string
	// Routes maps a range to the tags that may advertise it.
	Routes       map[string][]string
	ExitNodeTags []string
	Grants       []Grant
}

// Grant lets sources reach destinations with the given protocols and ports.
type Grant struct {
	Src []string `json:"src"`
	Dst []string `json:"dst"`
	IP  []string `json:"ip"`
}

// ForApprover returns an approver's contribution.
func ForApprover(approver *meshv1.HeadscaleAutoApprover) Contribution {
	c := Contribution{Source: "HeadscaleAutoApprover " + approver.Name, ExitNodeTags: toStrings(approver.Spec.ExitNodeTags)}
	for _, route := range approver.Spec.Routes {
		c.Routes = extend(c.Routes, string(route.CIDR), toStrings(route.Tags)...)
	}
	return c
}

// ForMember lets a member advertise its own pod CIDRs. It gets no grant to itself, so that its nodes do not
// learn of each other and cannot tunnel what should stay inside.
func ForMember(owner Owner, member *meshv1.ClusterMeshMember) Contribution {
	tag := string(owner.Tag(member.Name))
	c := Contribution{Source: "Cluster " + member.Name, Tags: []string{tag}}
	for _, cidr := range member.Spec.PodCIDRs {
		c.Routes = extend(c.Routes, string(cidr), tag)
	}
	return c
}

// ForPair lets one member reach the pods of another. Each pair is a contribution of its own, so that a
// policy test that forbids one leaves the others in force.
func ForPair(owner Owner, from, to *meshv1.ClusterMeshMember) Contribution {
	tag := string(owner.Tag(from.Name))
	return Contribution{
		Source: fmt.Sprintf("the grant from Cluster %s to Cluster %s", from.Name, to.Name),
		Tags:   []string{tag},
		Grants: []Grant{{Src: append([]string{tag}, toStrings(from.Spec.PodCIDRs)...), Dst: toStrings(to.Spec.PodCIDRs), IP: []string{"*"}}},
	}
}

func toStrings[S ~[]T, T ~string](values S) []string {
	out := make([]string, len(values))
	for i, value := range values {
		out[i] = string(value)
	}
	return out
}
