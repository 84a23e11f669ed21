// Package policy merges the parts of a Headscale policy into one document.
package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"k8s.io/apimachinery/pkg/util/sets"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/usertext"
)

// The sections that a merge reads or changes. Headscale ignores case, dashes and underscores in their names.
const (
	grantsSection        = "grants"
	tagOwnersSection     = "tagowners"
	autoApproversSection = "autoapprovers"
	groupsSection        = "groups"
	testsSection         = "tests"
	sshTestsSection      = "sshtests"
)

var (
	separators = strings.NewReplacer("-", "", "_", "")
	memberTag  = regexp.MustCompile(`"(` + meshv1.MemberTagPrefix + `[a-z0-9-]+)[":]`)
)

type autoApprovers struct {
	Routes   map[string][]string `json:"routes,omitempty"`
	ExitNode []string            `json:"exitNode,omitempty"`
}

// document is a policy. Only Headscale judges the sections that a merge does not touch.
type document struct {
	grants    []json.RawMessage
	tagOwners map[string][]string
	approvers autoApprovers
	// others are keyed by the name that the user wrote.
	others map[string]json.RawMessage
}

// parse reads a Headscale's own part of the policy.
func parse(base meshv1.Policy) (*document, error) {
	text := cmp.Or(usertext.Value(base.Inline), "{}")
	tree, err := hujson.Parse([]byte(text + "\n")) // A last line comment needs its newline.
	if err != nil {
		return nil, err
	}
	if err := refuseDuplicates(tree); err != nil {
		return nil, err
	}
	tree.Minimize()
	object, ok := tree.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("the policy must be an object, in braces")
	}

	doc := &document{others: map[string]json.RawMessage{}}
	seen := map[string]bool{}
	for _, member := range object.Members {
		name := nameOf(member)
		if seen[sectionOf(name)] {
			return nil, fmt.Errorf("section %q appears twice", name)
		}
		seen[sectionOf(name)] = true
		if err := doc.read(name, member.Value.Pack()); err != nil {
			return nil, fmt.Errorf("section %q: %w", name, err)
		}
	}
	for _, owner := range base.TagOwners {
		doc.tagOwners = extend(doc.tagOwners, string(owner.Tag), owner.Owners...)
	}
	// A rule may name a member's tag. It must not turn invalid when that member leaves.
	for _, match := range memberTag.FindAllSubmatch(tree.Pack(), -1) {
		doc.tagOwners = extend(doc.tagOwners, string(match[1]))
	}
	return doc, nil
}

func (d *document) read(name string, value json.RawMessage) error {
	switch sectionOf(name) {
	case grantsSection:
		return json.Unmarshal(value, &d.grants)
	case tagOwnersSection:
		return json.Unmarshal(value, &d.tagOwners)
	case autoApproversSection:
		decoder := json.NewDecoder(strings.NewReader(string(value)))
		decoder.DisallowUnknownFields()
		return decoder.Decode(&d.approvers)
	}
	d.others[name] = value
	return nil
}

// refuseDuplicates does as Headscale does. Decoding would silently keep the last of two equal keys.
func refuseDuplicates(tree hujson.Value) error {
	for value := range tree.All() {
		object, ok := value.Value.(*hujson.Object)
		if !ok {
			continue
		}
		seen := map[string]bool{}
		for _, member := range object.Members {
			name := nameOf(member)
			if seen[name] {
				return fmt.Errorf("key %q appears twice", name)
			}
			seen[name] = true
		}
	}
	return nil
}

func nameOf(member hujson.ObjectMember) string {
	name, _ := member.Name.Value.(hujson.Literal) // The parser accepts no other kind of name.
	return name.String()
}

func sectionOf(name string) string {
	return separators.Replace(strings.ToLower(name))
}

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
		encoded, _ := json.Marshal(grant) // It holds only text.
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
func extend(byKey map[string][]string, key string, values ...string) map[string][]string {
	if byKey == nil {
		byKey = map[string][]string{}
	}
	byKey[key] = union(byKey[key], values)
	return byKey
}

// union returns a new, sorted slice that is never nil.
func union(a, b []string) []string { return sets.List(sets.New(a...).Insert(b...)) }
