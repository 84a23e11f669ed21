package policy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// render adds contributions to a copy of d. Their order does not matter.
func (d *document) render(owner Owner, contributions []Contribution) (string, error) {
	// Without both acls and grants Headscale allows everything, so grants is written even when it is empty.
	grants := append([]json.RawMessage{}, d.grants...)
	tagOwners := maps.Clone(d.tagOwners)
	approvers := autoApprovers{Routes: maps.Clone(d.approvers.Routes), ExitNode: d.approvers.ExitNode}
	var added []Grant
	for _, c := range sorted(contributions) {
		for _, tag := range c.Tags {
			tagOwners = extend(tagOwners, tag)
		}
		for cidr, tags := range c.Routes {
			approvers.Routes = extend(approvers.Routes, cidr, tags...)
		}
		approvers.ExitNode = union(approvers.ExitNode, c.ExitNodeTags)
		for _, grant := range c.Grants {
			added = appendGrant(added, grant)
		}
	}
	for _, grant := range added {
		encoded, err := json.Marshal(grant)
		if err != nil {
			return "", err
		}
		grants = append(grants, encoded)
	}

	sections := map[string]any{"grants": grants, "autoApprovers": approvers}
	if len(tagOwners) > 0 {
		sections["tagOwners"] = tagOwners
	}
	for name, value := range d.others {
		sections[name] = value
	}
	body, err := json.MarshalIndent(sections, "", "  ")
	return owner.header() + string(body) + "\n", err
}

// appendGrant appends a grant, or widens the last one if only its destinations differ. A mesh thus has a grant
// for each member and not for each pair.
func appendGrant(grants []Grant, grant Grant) []Grant {
	if n := len(grants) - 1; n >= 0 && slices.Equal(grants[n].Src, grant.Src) && slices.Equal(grants[n].IP, grant.IP) {
		grants[n].Dst = union(grants[n].Dst, grant.Dst)
		return grants
	}
	return append(grants, grant)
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
