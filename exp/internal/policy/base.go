// Package policy merges the parts of a Headscale policy into one document.
package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tailscale/hujson"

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
