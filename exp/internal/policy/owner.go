package policy

import (
	"regexp"

	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/internal/ownerid"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Owner is a Headscale object, as the server's policy and tags know it.
type Owner struct {
	// Name is namespace/name. It tells apart a copy that has the original's annotations.
	Name string
	// ID tells apart objects of one name in two management clusters. A server that runs here needs none: only one
	// object can run it, and so a management cluster that is rebuilt around its data finds its nodes again.
	ID string
}

// OwnerOf returns the identity of h. The annotation decides until the server's policy carries an ID of h's.
func OwnerOf(h *meshv1.Headscale) (Owner, error) {
	owner := Owner{Name: client.ObjectKeyFromObject(h).String(), ID: h.Status.OwnerID}
	if h.Spec.External == nil || owner.ID != "" {
		return owner, nil
	}
	text := h.Annotations[meshv1.OwnerIDAnnotation]
	if text == "" {
		return Owner{}, reconcile.Waitf(meshv1.PolicyPendingReason, "waiting for Headscale %s to get its owner ID", h.Name)
	}
	var ok bool
	if owner.ID, ok = ownerid.Parse(text); !ok {
		return Owner{}, reconcile.Waitf(meshv1.InvalidConfigReason,
			"the annotation %s of Headscale %s must be 8 to 63 letters and digits: correct or remove it", meshv1.OwnerIDAnnotation, h.Name)
	}
	return owner, nil
}

// Tag returns the tag of a member's nodes.
func (o Owner) Tag(member string) meshv1.Tag {
	return meshv1.Tag(meshv1.MemberTagPrefix + agentconfig.Label(member, 40, o.String()+"/"+member))
}

func (o Owner) String() string {
	if o.ID == "" {
		return o.Name
	}
	return o.Name + ", owner ID " + o.ID
}

// header is the first line of a policy that o wrote. Headscale stores the text as it is given.
func (o Owner) header() string {
	return "// Written by werft-mesh for the Headscale " + o.String() + ". Changes made here are undone.\n"
}

var headerForm = regexp.MustCompile(`// Written by werft-mesh for the Headscale ([a-z0-9/-]+)(?:, owner ID ([a-z0-9]+))?\. Changes made here are undone\.`)

// WriterOf returns the Owner for which Merge made text, even if it was edited since. It is zero for any other policy.
func WriterOf(text string) Owner {
	match := headerForm.FindStringSubmatch(text)
	if match == nil {
		return Owner{}
	}
	return Owner{Name: match[1], ID: match[2]}
}
