package policy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// Contribution is what one object adds to a policy. It can only add.
type Contribution struct {
	// Source identifies the object, such as HeadscaleAutoApprover/routers.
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
	c := Contribution{Source: "HeadscaleAutoApprover/" + approver.Name, ExitNodeTags: plain(approver.Spec.ExitNodeTags)}
	for _, route := range approver.Spec.Routes {
		c.Routes = extend(c.Routes, string(route.CIDR), plain(route.Tags)...)
	}
	return c
}

// ForMember returns the contribution of a member: it may advertise its own pod CIDRs, and reach those of its peers.
// It gets no grant to itself, so that its nodes do not learn of each other and cannot tunnel what should stay inside.
func ForMember(member *meshv1.ClusterMeshMember, peers []*meshv1.ClusterMeshMember) Contribution {
	tag, own := string(member.Spec.Tag), plain(member.Spec.PodCIDRs)
	c := Contribution{Source: "ClusterMeshMember/" + member.Name, Tags: []string{tag}}
	for _, cidr := range own {
		c.Routes = extend(c.Routes, cidr, tag)
	}
	var reachable []string
	for _, peer := range peers {
		reachable = append(reachable, plain(peer.Spec.PodCIDRs)...)
	}
	if len(reachable) > 0 {
		slices.Sort(reachable)
		c.Grants = []Grant{{Src: append([]string{tag}, own...), Dst: reachable, IP: []string{"*"}}}
	}
	return c
}

// header is the first line of a policy that owner wrote. Headscale stores the text as it is given.
func header(owner string) string {
	return "// Written by werft-mesh for the Headscale " + owner + ". Changes made here are undone.\n"
}

// WrittenBy reports whether text came from Merge for this owner, even if it was edited since.
func WrittenBy(owner, text string) bool {
	return strings.Contains(text, strings.TrimSpace(header(owner)))
}

// render adds contributions to a copy of d. Their order does not matter.
func (d *document) render(owner string, contributions []Contribution) (string, error) {
	// Without both acls and grants Headscale allows everything, so grants is written even when it is empty.
	grants := append([]json.RawMessage{}, d.grants...)
	tagOwners := maps.Clone(d.tagOwners)
	approvers := autoApprovers{Routes: maps.Clone(d.approvers.Routes), ExitNode: d.approvers.ExitNode}
	for _, c := range sorted(contributions) {
		for _, tag := range c.Tags {
			tagOwners = extend(tagOwners, tag)
		}
		for cidr, tags := range c.Routes {
			approvers.Routes = extend(approvers.Routes, cidr, tags...)
		}
		approvers.ExitNode = union(approvers.ExitNode, c.ExitNodeTags)
		for _, grant := range c.Grants {
			encoded, err := json.Marshal(grant)
			if err != nil {
				return "", err
			}
			grants = append(grants, encoded)
		}
	}

	sections := map[string]any{"grants": grants, "autoApprovers": approvers}
	if len(tagOwners) > 0 {
		sections["tagOwners"] = tagOwners
	}
	for name, value := range d.others {
		sections[name] = value
	}
	body, err := json.MarshalIndent(sections, "", "  ")
	return header(owner) + string(body) + "\n", err
}

// withoutTests returns a copy of d that asserts nothing.
func (d *document) withoutTests() *document {
	stripped := *d
	stripped.others = maps.Clone(d.others)
	maps.DeleteFunc(stripped.others, func(name string, _ json.RawMessage) bool {
		return sectionOf(name) == testsSection || sectionOf(name) == sshTestsSection
	})
	return &stripped
}

// withDenialsOnly returns a copy of d that asserts only what must be denied.
func (d *document) withDenialsOnly() *document {
	stripped := d.withoutTests()
	for name, section := range d.others {
		var tests []map[string]json.RawMessage
		if sectionOf(name) != testsSection || json.Unmarshal(section, &tests) != nil {
			continue
		}
		denials := []map[string]json.RawMessage{}
		for _, test := range tests {
			maps.DeleteFunc(test, func(key string, _ json.RawMessage) bool { return sectionOf(key) == "accept" })
			if slices.ContainsFunc(slices.Collect(maps.Keys(test)), func(key string) bool { return sectionOf(key) == "deny" }) {
				denials = append(denials, test)
			}
		}
		stripped.others[name], _ = json.Marshal(denials) // It was decoded a moment ago.
	}
	return stripped
}

func sorted(contributions []Contribution) []Contribution {
	return slices.SortedFunc(slices.Values(contributions), func(a, b Contribution) int { return strings.Compare(a.Source, b.Source) })
}

// extend adds values to the set under key, and returns the map, which may have been nil.
func extend(sets map[string][]string, key string, values ...string) map[string][]string {
	if sets == nil {
		sets = map[string][]string{}
	}
	sets[key] = union(sets[key], values)
	return sets
}

// union returns a new, sorted slice that is never nil.
func union(a, b []string) []string {
	all := append(append([]string{}, a...), b...)
	slices.Sort(all)
	return slices.Compact(all)
}

func plain[S ~[]T, T ~string](values S) []string {
	out := make([]string, len(values))
	for i, value := range values {
		out[i] = string(value)
	}
	return out
}
