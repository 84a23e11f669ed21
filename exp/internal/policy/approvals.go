package policy

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
)

// revokedPrefix starts a last line of a policy. It lists approvals that an earlier policy had and whose routes may
// still be approved. Being part of the policy, it is saved in the same write that drops them.
const revokedPrefix = "// Revoked approvals: "

// Approval is an entry of a policy's autoApprovers.
type Approval struct {
	// Route is zero for an exit node.
	Route netip.Prefix `json:"route,omitzero"`
	// Approver is a tag or a user.
	Approver string `json:"approver"`
}

// Approvals are sorted. They leave out those of a mesh's members, whose routes follow their pod CIDRs.
type Approvals []Approval

// ApprovalsIn returns the approvals of a policy that Merge made.
func ApprovalsIn(text string) Approvals {
	doc, err := parse(meshv1.Policy{Inline: text})
	if err != nil {
		return nil // The server has accepted it, and parse is no stricter.
	}
	var groups map[string][]string
	for name, section := range doc.others {
		if sectionOf(name) == groupsSection {
			_ = json.Unmarshal(section, &groups) // The server has checked it.
		}
	}
	return doc.approvers.approvals(groups)
}

// Approvals returns those that c asks for.
func (c Contribution) Approvals() Approvals {
	return autoApprovers{Routes: c.Routes, ExitNode: c.ExitNodeTags}.approvals(nil)
}

func (a autoApprovers) approvals(groups map[string][]string) (all Approvals) {
	add := func(route netip.Prefix, approvers []string) {
		for _, name := range approvers {
			members, isGroup := groups[name]
			if !isGroup && !strings.HasPrefix(name, meshv1.MemberTagPrefix) {
				members = []string{name}
			}
			for _, approver := range members {
				all = append(all, Approval{Route: route, Approver: approver})
			}
		}
	}
	add(netip.Prefix{}, a.ExitNode)
	for cidr, approvers := range a.Routes {
		if route, err := netip.ParsePrefix(cidr); err == nil {
			add(route, approvers)
		}
	}
	return all.sorted()
}

func (a Approvals) sorted() Approvals {
	slices.SortFunc(a, func(x, y Approval) int {
		return cmp.Or(x.Route.Compare(y.Route), strings.Compare(x.Approver, y.Approver))
	})
	return slices.Compact(a)
}

// Revoked returns the approvals that the policy current has, or lists as revoked, and that next lacks.
func Revoked(current, next string) Approvals {
	var listed Approvals
	if _, line, ok := strings.Cut(current, "\n"+revokedPrefix); ok {
		_ = json.Unmarshal([]byte(line), &listed) // A line that was edited is lost, like any other edit.
	}
	kept := ApprovalsIn(next)
	return slices.DeleteFunc(append(ApprovalsIn(current), listed...), func(a Approval) bool { return slices.Contains(kept, a) }).sorted()
}

// WithRevoked returns a policy from Merge with these approvals listed for Revoked.
func WithRevoked(text string, revoked Approvals) string {
	if len(revoked) == 0 {
		return text
	}
	line, _ := json.Marshal(revoked) // It holds only text.
	return text + revokedPrefix + string(line) + "\n"
}

// Overlapping returns those of a that may approve a route which one of others approves too.
func (a Approvals) Overlapping(others Approvals) Approvals {
	return slices.DeleteFunc(slices.Clone(a), func(x Approval) bool {
		return !slices.ContainsFunc(others, func(y Approval) bool { return x == y || (x.Approver == y.Approver && x.Route.Overlaps(y.Route)) })
	})
}

// Cover reports whether Headscale would approve a node's route by one of these. To it, a default route is an exit
// node's, and no part of any range.
func (a Approvals) Cover(node headscale.Node, route netip.Prefix) bool {
	return slices.ContainsFunc(a, func(approval Approval) bool {
		if route.Bits() == 0 {
			return !approval.Route.IsValid() && approval.matches(node)
		}
		return approval.Route.Bits() <= route.Bits() && approval.Route.Overlaps(route) && approval.matches(node)
	})
}

// matches reports whether node is the approver. As in Headscale, a node with tags belongs to no user.
func (a Approval) matches(node headscale.Node) bool {
	if len(node.Tags) > 0 {
		return slices.Contains(node.Tags, a.Approver)
	}
	user := strings.TrimSuffix(a.Approver, "@")
	return user != "" && slices.Contains([]string{node.User.Name, node.User.Email, node.User.ProviderID}, user)
}
