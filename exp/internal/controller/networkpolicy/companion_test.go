package networkpolicy_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

const fromClients = `{podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]}`

// optIn creates a policy for these peer clusters.
func (s site) optIn(name, clusters, spec string) *networkingv1.NetworkPolicy {
	s.w.Helper()
	policy := &networkingv1.NetworkPolicy{ObjectMeta: s.w.meta(name), Spec: parse[networkingv1.NetworkPolicySpec](s.w.T, spec)}
	policy.Annotations = map[string]string{meshv1.PeerClustersAnnotation: clusters}
	s.Create(policy)
	return policy
}

// awaitEvent waits for exactly one event with a reason whose message has the words.
func (s site) awaitEvent(policy *networkingv1.NetworkPolicy, reason, words string) string {
	s.w.Helper()
	var events corev1.EventList
	s.w.eventually(func(c *assert.CollectT) {
		require.NoError(c, s.server.Client.List(s.w.Context(), &events, client.MatchingFields{"involvedObject.uid": string(policy.UID), "reason": reason}))
		events.Items = slices.DeleteFunc(events.Items, func(event corev1.Event) bool { return !strings.Contains(event.Message, words) })
		assert.Len(c, events.Items, 1)
	})
	return events.Items[0].Message
}

func TestACompanionFollowsRemotePods(t *testing.T) {
	w := newWorld(t)
	east, west := w.east, w.west
	policy := east.optIn("db", "*", fromClients)
	written := policy.ResourceVersion
	companion := east.awaitAllowed(policy)
	assert.True(t, metav1.IsControlledBy(companion, policy))
	assert.Equal(t, policy.Spec.PodSelector, companion.Spec.PodSelector)

	t.Log("pods count by their labels, in the same namespace, with addresses of their own cluster")
	east.runPod(w.meta("local"), "client", "10.1.0.1")
	west.runPod(w.meta("impostor"), "client", "10.1.0.2")
	elsewhere := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace + "-ops"}}
	west.Create(elsewhere)
	west.runPod(metav1.ObjectMeta{Namespace: elsewhere.Name, Name: "agent"}, "client", "10.2.0.3")
	stranger, first := west.runPod(w.meta("stranger"), "other", "10.2.0.2"), west.runPod(w.meta("first"), "client", "10.2.0.1")
	east.awaitAllowed(policy, "from 10.2.0.1/32")
	west.Edit(stranger, func() { stranger.Labels["app"] = "client" })
	east.awaitAllowed(policy, "from 10.2.0.1/32", "from 10.2.0.2/32")
	west.Edit(first, func() { first.Labels["app"] = "other" })
	east.awaitAllowed(policy, "from 10.2.0.2/32")

	t.Log("drift is repaired, also when it takes the marks")
	east.Edit(companion, func() {
		companion.Labels, companion.Annotations, companion.OwnerReferences = nil, nil, nil
		companion.Spec.Ingress = append(companion.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{})
	})
	assert.True(t, metav1.IsControlledBy(east.awaitAllowed(policy, "from 10.2.0.2/32"), policy))
	east.Delete(companion)
	east.awaitAllowed(policy, "from 10.2.0.2/32")

	t.Log("a pod that has finished, or is deleted, is withdrawn")
	stranger.Status.Phase = corev1.PodSucceeded
	require.NoError(t, westEnv.Client.Status().Update(t.Context(), stranger))
	east.awaitAllowed(policy)
	west.Edit(first, func() { first.Labels["app"] = "client" })
	east.awaitAllowed(policy, "from 10.2.0.1/32")
	west.Delete(first)
	east.awaitAllowed(policy)
	assert.Equal(t, written, east.version(policy), "the user's policy is not rewritten")

	t.Log("namespaces count by their labels there, and a port's name by the pod's number")
	egress := east.optIn("out", "west", fmt.Sprintf(`egress: [{to: [{namespaceSelector: {matchLabels: {team: %s}}}], ports: [{port: http}]}]`, w.namespace))
	east.awaitAllowed(egress)
	west.Edit(elsewhere, func() { elsewhere.Labels["team"] = w.namespace })
	east.awaitAllowed(egress, "to 10.2.0.3/32 8080")

	t.Log("a misspelt cluster allows nobody, and says so")
	east.Edit(egress, func() { egress.Annotations[meshv1.PeerClustersAnnotation] = "wset" })
	assert.Contains(t, east.awaitAllowed(egress).Annotations[meshv1.WarningAnnotation], `"wset"`)
	east.awaitEvent(egress, meshv1.UnknownPeerClusterReason, `"wset"`)
	east.Edit(egress, func() { egress.Annotations[meshv1.PeerClustersAnnotation] = "West\n" })
	assert.NotContains(t, east.awaitAllowed(egress, "to 10.2.0.3/32 8080").Annotations, meshv1.WarningAnnotation)

	t.Log("the companion goes with the annotation, and with the policy")
	east.Edit(egress, func() { egress.Annotations = nil })
	east.AwaitGone(companionOf(egress))
	east.Delete(policy)
	east.AwaitGone(companion)
}

func TestACompanionThatCannotBeUpdatedIsRemoved(t *testing.T) {
	w := newWorld(t)
	pod := w.east.runPod(w.meta("client"), "client", "10.1.0.1")
	policy := w.west.optIn("db", "*", fromClients)
	companion := w.west.awaitAllowed(policy, "from 10.1.0.1/32")

	webhook := httptest.NewTLSServer(http.NotFoundHandler())
	defer webhook.Close()
	failing := new(parse[admissionv1.ValidatingWebhookConfiguration](t, fmt.Sprintf(`
metadata: {name: %s}
webhooks:
  - {name: down.example.com, clientConfig: {url: %q}, sideEffects: None, admissionReviewVersions: [v1],
     namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
     rules: [{apiGroups: ["*"], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE, UPDATE]}]}`, w.namespace, webhook.URL)))
	failing.Webhooks[0].ClientConfig.CABundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	w.west.Create(failing)
	w.eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, westEnv.Client.Update(t.Context(), policy.DeepCopy(), client.DryRunAll), "down.example.com")
	})

	t.Log("an address that cannot be added costs the others nothing")
	w.east.runPod(w.meta("second"), "client", "10.1.0.2")
	assert.Contains(t, w.west.awaitEvent(policy, meshv1.NetworkPolicyRefusedReason, "updating"), "down.example.com")
	w.west.awaitAllowed(policy, "from 10.1.0.1/32")

	t.Log("one that cannot be withdrawn takes the companion with it")
	w.east.Delete(pod)
	w.west.AwaitGone(companion)
	w.west.Delete(failing)
	w.west.awaitAllowed(policy, "from 10.1.0.2/32")
}

func TestChangesWhileTheManagerIsDown(t *testing.T) {
	w := newWorld(t)
	east, west := w.east, w.west
	west.runPod(w.meta("client"), "client", "10.2.0.1")
	job := west.runPod(w.meta("job"), "job", "10.2.0.2")
	const fromJobs = `ingress: [{from: [{podSelector: {matchLabels: {app: job}}}]}]`
	untouched, edited, deleted := east.optIn("untouched", "*", fromClients), east.optIn("edited", "*", fromClients), east.optIn("deleted", "*", fromClients)
	ofJobs := east.optIn("jobs", "*", fromJobs)
	settled := east.awaitAllowed(untouched, "from 10.2.0.1/32").ResourceVersion
	east.awaitAllowed(edited, "from 10.2.0.1/32")
	east.awaitAllowed(deleted, "from 10.2.0.1/32")
	east.awaitAllowed(ofJobs, "from 10.2.0.2/32")

	w.stopManager()
	east.Edit(edited, func() { edited.Spec.Ingress[0].Ports = parse[[]networkingv1.NetworkPolicyPort](t, `[{port: 5432}]`) })
	east.Delete(deleted)
	created := east.optIn("created", "*", fromClients)
	west.Delete(job)
	west.setAnswering(false)
	w.startManager()

	t.Log("before west was seen, its addresses stay where the policy is as it was")
	east.AwaitGone(companionOf(deleted))
	east.awaitAllowed(edited)
	east.awaitAllowed(created)
	east.awaitAllowed(ofJobs, "from 10.2.0.2/32")

	west.setAnswering(true)
	east.awaitAllowed(edited, "from 10.2.0.1/32 5432")
	east.awaitAllowed(created, "from 10.2.0.1/32")
	east.awaitAllowed(ofJobs)
	assert.Equal(t, settled, east.version(companionOf(untouched)))
}

func TestTheAddressesOfAMemberThatIsLostOrLeavesAreWithdrawn(t *testing.T) {
	w := newWorld(t)
	east, west := w.east, w.west
	east.runPod(w.meta("client"), "client", "10.1.0.1")
	west.runPod(w.meta("client"), "client", "10.2.0.1")
	inEast, inWest := east.optIn("db", "*", fromClients), west.optIn("db", "*", fromClients)
	declared := w.declare("everywhere", `peerClusters: ["*"]`)
	east.awaitAllowed(inEast, "from 10.2.0.1/32")
	west.awaitAllowed(inWest, "from 10.1.0.1/32")
	w.awaitRows(declared, meshv1.ReadyCondition, rows{"east": "", "west": ""})

	t.Log("within the grace period, what was last seen counts")
	west.setAnswering(false)
	w.awaitReason(west.member(), meshv1.PoliciesWatchedCondition, meshv1.ClusterUnreachableReason)
	later := east.optIn("later", "*", fromClients)
	east.awaitAllowed(later, "from 10.2.0.1/32")

	w.Advance(gracePeriod)
	east.awaitAllowed(inEast)
	west.setAnswering(true)
	east.awaitAllowed(inEast, "from 10.2.0.1/32")

	t.Log("a member that leaves loses its companions, and keeps what isolates its pods")
	kept := west.version(copyOf(declared))
	member := west.member()
	w.management.Delete(member)
	east.awaitAllowed(inEast)
	require.NoError(t, w.management.Reread(member))
	w.leave(member)
	assert.ElementsMatch(t, []string{inWest.Name, declared.Name}, west.policyNames())
	assert.Equal(t, kept, west.version(copyOf(declared)))
	w.awaitRows(declared, meshv1.ReadyCondition, rows{"east": ""})

	t.Log("a declaration that is deleted while the member is leaving takes its copy along, and no other")
	modelled := copyOf(declared)
	require.NoError(t, west.Reread(modelled))
	modelled.Namespace, modelled.ResourceVersion = metav1.NamespaceDefault, ""
	west.Create(modelled)
	w.management.Delete(declared)
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.awaitReason(declared, meshv1.ReadyCondition, meshv1.DeletionBlockedReason), "west to leave")
	})
	w.leave(member)
	west.Delete(modelled) // It fails if the policy is gone.
	assert.Equal(t, []string{inWest.Name}, west.policyNames())
	w.management.Edit(member, func() { member.Finalizers = nil })
	w.management.AwaitGone(declared)
}

func (s site) policyNames() (names []string) {
	var policies networkingv1.NetworkPolicyList
	require.NoError(s.w, s.server.Client.List(s.w.Context(), &policies, client.InNamespace(s.w.namespace)))
	for _, policy := range policies.Items {
		names = append(names, policy.Name)
	}
	return names
}
