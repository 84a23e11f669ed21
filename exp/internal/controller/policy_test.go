package controller_test

import (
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
