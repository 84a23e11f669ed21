package controller_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

const officePolicy = `{
	// Headscale takes section names in any case.
	"ACLs": [{"action": "accept", "src": ["192.168.1.0/24"], "dst": ["192.168.2.0/24:80"]},],
}`

func (w *world) newApprover(name string, cidr meshv1.CIDR, tag meshv1.Tag) *meshv1.HeadscaleAutoApprover {
	return &meshv1.HeadscaleAutoApprover{ObjectMeta: w.meta(name), Spec: meshv1.HeadscaleAutoApproverSpec{
		HeadscaleRef: hs, Routes: []meshv1.ApprovedRoute{{CIDR: cidr, Tags: []meshv1.Tag{tag}}},
	}}
}

func TestPolicyIsMergedCheckedAndRepaired(t *testing.T) {
	w := newWorld(t)
	h := w.newHeadscale()
	a := w.runHeadscale(h).admin()
	assert.False(t, a.allows(t, "192.168.1.1", "192.168.2.1"), "nothing is allowed unless it is declared")

	t.Log("a bad approver breaks no other")
	good, bad := w.newApprover("good", "10.8.0.0/16", "tag:router"), w.newApprover("bad", "10.9.0.0/16", "tag:exit")
	bad.Spec.ExitNodeTags = []meshv1.Tag{"tag:exit"}
	w.Create(good, bad)
	w.Edit(h, func() {
		h.Spec.Policy = meshv1.Policy{Inline: officePolicy, TagOwners: []meshv1.TagOwner{{Tag: "tag:router"}}}
	})
	w.awaitReady(h, good)
	assert.Contains(t, w.awaitUnready(bad, meshv1.PolicyRejectedReason), "tag:exit")
	assert.Contains(t, a.policy(t), "10.8.0.0/16")
	assert.NotContains(t, a.policy(t), "10.9.0.0/16")
	assert.True(t, a.allows(t, "192.168.1.1", "192.168.2.1"))
	assert.False(t, a.allows(t, "192.168.2.1", "192.168.1.1"))

	t.Log("a change of the parent heals it")
	w.Edit(h, func() { h.Spec.Policy.TagOwners = append(h.Spec.Policy.TagOwners, meshv1.TagOwner{Tag: "tag:exit"}) })
	w.awaitReady(h, bad)
	merged := a.policy(t)
	assert.Contains(t, merged, "exitNode")

	t.Log("drift is undone")
	require.NoError(t, a.SetPolicy(t.Context(), "{}"))
	w.eventually(func(c *assert.CollectT) { assert.Equal(c, merged, a.policy(c)) })

	t.Log("a bad inline policy leaves the last good one in force, and the others can still change")
	for _, inline := range []string{`{"acls": [`, `{"acls": [{"action": "accept", "src": ["group:none"], "dst": ["*:*"]}]}`} {
		w.Edit(h, func() { h.Spec.Policy.Inline = inline })
		w.awaitUnready(h, meshv1.PolicyRejectedReason)
		assert.Equal(t, merged, a.policy(t))
	}
	w.Delete(good)
	w.eventually(func(c *assert.CollectT) { assert.NotContains(c, a.policy(c), "10.8.0.0/16") })
	assert.True(t, a.allows(t, "192.168.1.1", "192.168.2.1"))

	t.Log("without that record it closes, and never opens")
	w.Delete(&corev1.ConfigMap{ObjectMeta: w.meta("hs-policy")})
	w.eventually(func(c *assert.CollectT) { assert.False(c, a.allows(c, "192.168.1.1", "192.168.2.1")) })
}

func TestPolicyOfAnExternalServerIsTheUsersUntilTheySayOtherwise(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	a.register("alice", "laptop", "")
	w.Create(h)
	w.awaitReady(h)

	t.Log("with nodes and no policy, it allows everything")
	approver := w.newApprover("routers", "10.8.0.0/16", "tag:router")
	w.Create(approver)
	w.Edit(h, func() { h.Spec.Policy.TagOwners = []meshv1.TagOwner{{Tag: "tag:router"}} })
	assert.Contains(t, w.awaitUnready(approver, meshv1.ForeignPolicyReason), "allows all traffic")
	require.NoError(t, a.SetPolicy(t.Context(), officePolicy))
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.awaitUnready(h, meshv1.ForeignPolicyReason), "someone else")
	})
	assert.Zero(t, w.wire.writes.Load())

	w.Edit(h, func() { h.Spec.Policy.Overwrite = true })
	w.awaitReady(h, approver)
	t.Log("what we wrote stays ours")
	w.Edit(h, func() { h.Spec.Policy.Overwrite, h.Spec.Policy.Inline = false, officePolicy })
	w.awaitReady(h)
	assert.True(t, a.allows(t, "192.168.1.1", "192.168.2.1"))

	t.Log("their key is reported, and not touched")
	secret := &corev1.Secret{ObjectMeta: w.meta("theirs")}
	w.Edit(secret, func() { secret.Data[meshv1.APIKeyField] = []byte("hskey-api-wrong") })
	w.awaitUnready(h, meshv1.APIKeyRefusedReason)
	assert.Equal(t, "hskey-api-wrong", w.secretValue(t, "theirs", meshv1.APIKeyField))
}

func TestServerWithAPolicyFileSaysSo(t *testing.T) {
	w := newWorld(t)
	h, _ := w.runExternal("HEADSCALE_POLICY_MODE=file")
	w.Create(h)
	w.awaitReady(h)
	w.Edit(h, func() { h.Spec.Policy.Inline = officePolicy })
	w.awaitUnready(h, meshv1.PolicyModeUnsupportedReason)
}

func TestATestThatANewcomerBreaksCostsOnlyThatPair(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	mesh := w.newMesh("mesh")
	w.Create(h, mesh)
	w.createCluster("east", "10.1.0.0/16", "mesh")
	w.createCluster("south", "10.2.0.0/16", "mesh")
	const waiting = meshv1.ClusterUnreachableReason
	w.awaitRows(mesh, map[string]string{"east": waiting, "south": waiting})
	w.Edit(h, func() {
		h.Spec.Policy.Inline = `{"tests": [{"src": "10.1.0.5", "accept": ["10.2.0.5:80"], "deny": ["10.3.0.5:80"]}]}`
	})
	w.awaitReady(h)

	w.createCluster("west", "10.3.0.0/16", "mesh")
	west := w.member("west")
	assert.Contains(t, w.awaitReason(west, meshv1.PeersGrantedCondition, meshv1.PolicyRejectedReason), "from Cluster east to Cluster west")
	w.awaitReady(h, w.newKey("west-mesh-key"))
	for _, member := range []*meshv1.ClusterMeshMember{w.member("east"), w.member("south")} {
		w.awaitReason(member, meshv1.PolicyAppliedCondition, meshv1.PolicyAppliedCondition)
		w.awaitReason(member, meshv1.PeersGrantedCondition, meshv1.PeersGrantedCondition)
	}
	for _, from := range []string{"10.1.0.5", "10.2.0.5", "10.3.0.5"} {
		for _, to := range []string{"10.1.0.5", "10.2.0.5", "10.3.0.5"} {
			assert.Equal(t, from != to && (from != "10.1.0.5" || to != "10.3.0.5"), a.allows(t, from, to), "%s to %s", from, to)
		}
	}

	w.Edit(h, func() { h.Spec.Policy.Inline = "" })
	w.awaitReason(west, meshv1.PeersGrantedCondition, meshv1.PeersGrantedCondition)
	assert.True(t, a.allows(t, "10.1.0.5", "10.3.0.5"))
}

func (w *world) awaitApproved(a admin, want map[string][]string) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		nodes, err := a.Nodes(w.Context())
		require.NoError(c, err)
		require.Len(c, nodes, len(want))
		for _, node := range nodes {
			assert.ElementsMatch(c, prefixes(want[node.Name]...), node.ApprovedRoutes, node.Name)
		}
	})
}

func TestRoutesAreWithdrawnWithWhatApprovedThem(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	h.Spec.Policy.TagOwners = []meshv1.TagOwner{{Tag: "tag:router"}}
	h.Spec.Policy.Inline = `{"groups": {"group:ops": ["alice@"]}, "autoApprovers": {"routes": {"10.7.0.0/16": ["group:ops"]}}}`
	office, lab := w.newApprover("office", "10.8.0.0/16", "tag:router"), w.newApprover("lab", "10.8.2.0/24", "tag:router")
	office.Spec.ExitNodeTags = []meshv1.Tag{"tag:router"}
	u, routers, laptops := w.newUser("alice"), w.newKey("routers"), w.newKey("laptops")
	laptops.Spec.Tags, laptops.Spec.UserRef = nil, &meshv1.LocalReference{Name: u.Name}
	w.Create(h, u, office, lab, routers, laptops)
	w.awaitReady(h, office, lab, routers, laptops)
	const byHand = "192.168.0.0/24"
	all := []string{byHand, "10.8.2.0/24", "10.8.1.0/24", "0.0.0.0/0", "::/0"}
	a.join(w.secretValue(t, routers.Name, meshv1.PreAuthKeyField), "router", all...)
	a.join(w.secretValue(t, laptops.Name, meshv1.PreAuthKeyField), "laptop", "10.7.1.0/24")
	laptop := []string{"10.7.1.0/24"}
	w.awaitApproved(a, map[string][]string{"router": all[1:], "laptop": laptop})
	require.NoError(t, a.ApproveRoutes(t.Context(), slices.Min(a.nodeIDs(t)), prefixes(all...)))

	t.Log("an edit withdraws what it takes out")
	w.Edit(office, func() { office.Spec.ExitNodeTags = nil })
	w.awaitApproved(a, map[string][]string{"router": all[:3], "laptop": laptop})

	t.Log("a mistake in an approver withdraws nothing that it still names")
	w.Edit(office, func() { office.Spec.ExitNodeTags = []meshv1.Tag{"tag:undeclared"} })
	w.awaitUnready(office, meshv1.PolicyRejectedReason)
	w.awaitQuiet()
	w.awaitApproved(a, map[string][]string{"router": all[:3], "laptop": laptop})

	t.Log("a deletion that no manager saw leaves what another approver or a person approved")
	w.stopManager()
	w.Delete(office)
	w.startManager()
	w.awaitApproved(a, map[string][]string{"router": all[:2], "laptop": laptop})
	w.awaitQuiet()

	t.Log("the inline policy's approvals go too, though the reply to the new policy is lost")
	w.wire.loseReplies("PUT /api/v1/policy")
	w.Edit(h, func() { h.Spec.Policy.Inline = "" })
	w.awaitApproved(a, map[string][]string{"router": all[:2], "laptop": nil})

	t.Log("the Headscale of an external server waits for its approvers")
	require.NoError(t, a.DeleteNode(t.Context(), slices.Max(a.nodeIDs(t))))
	w.Delete(h, routers, laptops, u)
	w.AwaitGone(routers, laptops, u)
	assert.Contains(t, w.awaitUnready(h, meshv1.DeletionBlockedReason), "HeadscaleAutoApprover lab")
	w.Delete(lab)
	w.AwaitGone(h)
	w.awaitApproved(a, map[string][]string{"router": {byHand}})
}

func TestAnApproverThatOverlapsAMemberKeepsItsOtherRoutes(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	h.Spec.Policy.TagOwners = []meshv1.TagOwner{{Tag: "tag:router"}}
	mesh, office, routers := w.newMesh("mesh"), w.newApprover("office", "10.8.0.0/16", "tag:router"), w.newKey("routers")
	office.Spec.ExitNodeTags = []meshv1.Tag{"tag:router"}
	w.Create(h, mesh, office, routers)
	w.createCluster("east", "10.1.0.0/16", "mesh")
	w.awaitRows(mesh, map[string]string{"east": meshv1.ClusterUnreachableReason})
	w.awaitReady(h, office, routers)
	routes := map[string][]string{"router": {"10.8.1.0/24", "0.0.0.0/0", "::/0"}}
	a.join(w.secretValue(t, routers.Name, meshv1.PreAuthKeyField), "router", routes["router"]...)
	w.awaitApproved(a, routes)

	w.Edit(office, func() { office.Spec.Routes[0].CIDR = "10.0.0.0/8" })
	assert.Contains(t, w.awaitUnready(office, meshv1.PolicyRejectedReason), "Cluster east")
	w.awaitApproved(a, routes)

	w.Delete(office)
	w.awaitApproved(a, map[string][]string{"router": nil})
}
