package controller_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/test/templatetest"
)

// groups are objects in the order of a move: each group's owners are in those before it.
type groups [][]unstructured.Unstructured

func (g groups) names() (names []string) {
	for _, obj := range slices.Concat(g...) {
		names = append(names, obj.GetKind()+"/"+obj.GetName())
	}
	return names
}

func (w *world) list(kind schema.GroupVersionKind) []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	require.NoError(w, env.Client.List(w.Context(), list, client.InNamespace(w.namespace)))
	return list.Items
}

// movable returns what the labels of our CRDs, and owner references, make clusterctl move carry.
func (w *world) movable() groups {
	objects := slices.Concat(w.list(corev1.SchemeGroupVersion.WithKind("Secret")), w.list(corev1.SchemeGroupVersion.WithKind("ConfigMap")))
	roots := map[string]bool{}
	for _, crd := range w.list(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}) {
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		if gvk := meshv1.GroupVersion.WithKind(kind); env.Client.Scheme().Recognizes(gvk) {
			objects = append(objects, w.list(gvk)...)
			_, roots[kind] = crd.GetLabels()[clusterctlv1.ClusterctlMoveHierarchyLabel]
		}
	}
	var all groups
	group := slices.DeleteFunc(slices.Clone(objects), func(obj unstructured.Unstructured) bool {
		return !roots[obj.GetKind()] || metav1.GetControllerOf(&obj) != nil
	})
	for len(group) > 0 {
		all = append(all, group)
		group = slices.DeleteFunc(slices.Clone(objects), func(obj unstructured.Unstructured) bool {
			return !slices.ContainsFunc(group, func(owner unstructured.Unstructured) bool { return metav1.IsControlledBy(&obj, &owner) })
		})
	}
	return all
}

func (w *world) patch(obj client.Object, kind types.PatchType, text string) {
	require.NoError(w, client.IgnoreNotFound(env.Client.Patch(w.Context(), obj.DeepCopyObject().(client.Object), client.RawPatch(kind, []byte(text)))))
}

// vanish deletes objects as clusterctl move does in the source.
func (w *world) vanish(all groups) {
	for _, group := range slices.Backward(all) {
		for _, obj := range group {
			w.patch(&obj, types.JSONPatchType, `[{"op": "add", "path": "/metadata/annotations", "value": {"`+clusterctlv1.DeleteForMoveAnnotation+`": ""}}]`)
			w.Delete(&obj)
			w.patch(&obj, types.MergePatchType, `{"metadata": {"finalizers": []}}`)
		}
	}
}

// arrive creates objects as clusterctl move does in the target. uids maps their old UIDs to the new.
func (w *world) arrive(all groups, uids map[types.UID]types.UID) {
	for _, source := range slices.Concat(all...) {
		obj := source.DeepCopy()
		owners := obj.GetOwnerReferences()
		for i := range owners {
			owners[i].UID = uids[owners[i].UID]
		}
		obj.SetOwnerReferences(owners)
		obj.SetResourceVersion("")
		w.Create(obj)
		uids[source.GetUID()] = obj.GetUID()
	}
}

func (w *world) pause(paused bool, clusters ...*clusterv1.Cluster) {
	for _, cluster := range clusters {
		w.Edit(cluster, func() { cluster.Spec.Paused = &paused })
	}
}

// The move stops halfway on each side, until the manager has seen the objects without their Secrets and members.
func TestAMoveChangesNothingInHeadscale(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	h.Spec.Policy.TagOwners = []meshv1.TagOwner{{Tag: "tag:router"}}
	mesh, u, k, approver := w.newMesh("mesh"), w.newUser("alice"), w.newKey("key"), w.newApprover("routers", "10.9.0.0/16", "tag:router")
	w.Create(h, mesh, u, k, approver)
	clusters := []*clusterv1.Cluster{w.createCluster("east", "10.1.0.0/16", "mesh"), w.createCluster("west", "10.2.0.0/16", "mesh")}
	settle := func() {
		w.awaitReady(h, u, k, approver, w.newKey("east-mesh-key"), w.newKey("west-mesh-key"))
		w.awaitRows(mesh, map[string]string{"east": meshv1.ClusterUnreachableReason, "west": meshv1.ClusterUnreachableReason})
		w.awaitQuiet()
	}
	settle()
	a.join(w.secretValue(t, "east-mesh-key", meshv1.PreAuthKeyField), "node", "10.1.1.0/24")
	key, writes := w.secretValue(t, k.Name, meshv1.PreAuthKeyField), w.wire.writes.Load()
	assert.Contains(t, read(w, &corev1.Secret{ObjectMeta: w.meta("theirs")}).Labels, clusterctlv1.ClusterctlMoveLabel)

	w.pause(true, clusters...)
	all := w.movable()
	require.ElementsMatch(t, []string{
		"Headscale/hs", "ConfigMap/hs-policy", "HeadscaleUser/alice", "HeadscaleAutoApprover/routers", "HeadscalePreAuthKey/key", "Secret/key",
		"ClusterMesh/mesh", "ClusterMeshMember/east", "HeadscalePreAuthKey/east-mesh-key", "Secret/east-mesh-key",
		"ClusterMeshMember/west", "HeadscalePreAuthKey/west-mesh-key", "Secret/west-mesh-key",
	}, all.names())
	awaitMoving := func() {
		for _, obj := range []meshv1.Object{h, mesh, u, k} {
			w.awaitUnready(obj, meshv1.MovingReason)
		}
	}
	w.vanish(all[1:])
	awaitMoving()
	w.vanish(all[:1])
	require.Empty(t, w.movable().names())

	w.stopManager()
	// A reconcile that was under way may have saved its policy again, which a garbage collector would remove.
	require.NoError(t, client.IgnoreNotFound(env.Client.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: w.meta("hs-policy")})))
	w.startManager()
	uids := map[types.UID]types.UID{}
	w.arrive(all[:1], uids)
	w.Advance(time.Minute)
	awaitMoving()
	w.arrive(all[1:], uids)
	w.pause(false, clusters...)
	settle()
	assert.Equal(t, writes, w.wire.writes.Load())
	assert.Equal(t, key, w.secretValue(t, k.Name, meshv1.PreAuthKeyField))
	assert.EqualValues(t, 1, read(w, w.member("east")).Status.RoutesApproved)

	t.Log("they still own what they made")
	for _, obj := range []client.Object{u, k} {
		w.Delete(obj)
		w.AwaitGone(obj)
	}
	assert.Nil(t, a.user("alice"))
	assert.Len(t, valid(t, w, headscale.PreAuthKeys{Client: a.Client}), 2)
}

func TestTheExampleIsReappliedAndMoved(t *testing.T) {
	w := newWorld(t)
	w.wire.bypass.Store(true)
	example := templatetest.Generate(t, "../../examples/mesh.yaml", map[string]string{"HEADSCALE_URL": "https://headscale.invalid"})
	apply := func() (versions []string) {
		for _, source := range example {
			obj := source.DeepCopy()
			obj.SetNamespace(w.namespace)
			require.NoError(t, env.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("gitops")))
			versions = append(versions, obj.GetResourceVersion())
		}
		return versions
	}
	h, mesh := &meshv1.Headscale{ObjectMeta: w.meta("headscale")}, w.newMesh("mesh")

	t.Log("kstatus finds nothing current before it is ready")
	w.stopManager()
	apply()
	assert.EqualValues(t, -1, read(w, h).Status.ObservedGeneration)
	assert.EqualValues(t, -1, read(w, mesh).Status.ObservedGeneration)
	w.startManager()
	certificate := &corev1.Secret{ObjectMeta: w.meta("headscale-tls"), Data: selfSigned(t, "headscale.invalid")}
	w.Create(certificate)
	w.Edit(h, func() { h.Spec.Server.Storage.DeletionPolicy = meshv1.DeleteData })
	w.runPod(h)
	w.awaitReady(h, mesh)
	w.eventually(func(c *assert.CollectT) {
		var keys []json.RawMessage
		require.NoError(c, json.Unmarshal([]byte(read(w, h).Annotations[meshv1.IssuedKeysAnnotation]), &keys))
		assert.Len(c, keys, 1, "removing the sidecar's key is the manager's last write")
	})

	w.stopManager()
	assert.Equal(t, []string{read(w, h).ResourceVersion, read(w, mesh).ResourceVersion}, apply())
	w.startManager()

	t.Log("a move takes the Secrets, and leaves the volume in the source")
	assert.Contains(t, read(w, certificate).Labels, clusterctlv1.ClusterctlMoveLabel)
	assert.ElementsMatch(t, []string{
		"Headscale/headscale", "Secret/headscale-api-key", "ConfigMap/headscale-config", "ConfigMap/headscale-policy", "ClusterMesh/mesh",
	}, w.movable().names())
	w.Edit(h, func() { h.Annotations = map[string]string{clusterctlv1.DeleteForMoveAnnotation: ""} })
	w.Delete(h)
	w.awaitUnready(h, meshv1.MovingReason)
	assert.Zero(t, read(w, &corev1.PersistentVolumeClaim{ObjectMeta: w.meta("headscale-data")}).DeletionTimestamp)
}

func TestAMoveOutlastsTheManager(t *testing.T) {
	for name, breakOff := range map[string]func(w *world, k *meshv1.HeadscalePreAuthKey){
		"that saw it begin": func(w *world, k *meshv1.HeadscalePreAuthKey) {
			w.vanish(w.movable()[1:])
			w.awaitUnready(k, meshv1.MovingReason)
			w.stopManager()
		},
		"that was down when it began": func(w *world, _ *meshv1.HeadscalePreAuthKey) {
			w.stopManager()
			w.pause(true, w.createCluster("east", "10.1.0.0/16"))
			w.vanish(w.movable()[1:])
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			h, _ := w.runExternal()
			k := w.newKey("key")
			w.Create(h, k)
			w.awaitReady(h, k)
			w.awaitQuiet()
			writes := w.wire.writes.Load()

			breakOff(w, k)
			w.Edit(k, func() { k.Spec.Reusable = true }) // The next condition is then the new manager's.
			w.startManager()
			w.awaitUnready(k, meshv1.MovingReason)
			assert.Equal(t, writes, w.wire.writes.Load())

			t.Log("a move that was broken off blocks nothing for ever")
			w.Advance(15 * time.Minute)
			w.awaitReady(k)
			assert.Nil(t, k.Status.LastMoveTime)
		})
	}
}

func TestAServerBlocksAMoveUntilItIsPaused(t *testing.T) {
	w := newWorld(t)
	h := w.newHeadscale()
	w.Create(h)
	awaitBlock := func(want bool) string {
		w.eventually(func(c *assert.CollectT) {
			require.NoError(c, w.Reread(h))
			assert.Equal(c, want, metav1.HasAnnotation(h.ObjectMeta, clusterctlv1.BlockMoveAnnotation))
		})
		return h.Annotations[clusterctlv1.BlockMoveAnnotation]
	}
	message := awaitBlock(true)
	assert.Contains(t, message, "claim hs-data")
	assert.Contains(t, message, clusterv1.PausedAnnotation)

	w.Edit(h, func() { h.Annotations[clusterv1.PausedAnnotation] = "" })
	awaitBlock(false)
	w.Edit(h, func() { h.Annotations = nil })
	awaitBlock(true)

	t.Log("someone else's block stays")
	w.Edit(h, func() {
		h.Annotations = map[string]string{clusterv1.PausedAnnotation: "", clusterctlv1.BlockMoveAnnotation: "mine"}
	})
	w.Edit(h, func() { h.Spec.Server.Version = "v0.29.3" })
	w.awaitReason(h, clusterv1.PausedCondition, clusterv1.PausedReason)
	assert.Equal(t, "mine", awaitBlock(true))
}

// A restore by a backup tool gives the owners new UIDs, and leaves the old ones in the references.
func TestRestoredChildrenGetTheirOwnerBack(t *testing.T) {
	w := newWorld(t)
	h := w.newHeadscale()
	w.Create(h)
	w.awaitUnready(h, meshv1.PodNotReadyReason)
	w.stopManager()
	children := []client.Object{
		&corev1.Secret{ObjectMeta: w.meta("hs-api-key")}, &corev1.ConfigMap{ObjectMeta: w.meta("hs-config")},
		&corev1.ServiceAccount{ObjectMeta: w.meta("hs-api-key")}, &corev1.Service{ObjectMeta: w.meta("hs")},
		&rbacv1.Role{ObjectMeta: w.meta("hs-api-key")}, &rbacv1.RoleBinding{ObjectMeta: w.meta("hs-api-key")},
		&appsv1.StatefulSet{ObjectMeta: w.meta("hs")},
	}
	for _, child := range children {
		w.Edit(child, func() { child.GetOwnerReferences()[0].UID = "before-the-restore" })
	}
	w.startManager()
	for _, child := range children {
		w.eventually(func(c *assert.CollectT) {
			require.NoError(c, w.Reread(child))
			assert.True(c, metav1.IsControlledBy(child, h), "%T", child)
		})
	}
}

// The target is another namespace. clusterctl takes a Secret along if it has the move label and no foreign owner.
func TestTheSecretsThatObjectsNameArrive(t *testing.T) {
	w := newWorld(t)
	h, mesh := w.newHeadscale(), w.newMesh("mesh")
	h.Annotations = map[string]string{clusterv1.PausedAnnotation: ""}
	h.Spec.Server.TLSSecretRef = &meshv1.LocalReference{Name: "tls"}
	h.Spec.Server.ImagePullSecrets = []meshv1.LocalReference{{Name: "for-server"}}
	mesh.Spec.Agent.ImagePullSecrets = []meshv1.LocalReference{{Name: "for-agents"}}
	certificate := &corev1.Secret{ObjectMeta: w.meta("tls"), Type: corev1.SecretTypeTLS, Data: selfSigned(t, "headscale.invalid")}
	certificate.OwnerReferences = []metav1.OwnerReference{{APIVersion: "bitnami.com/v1alpha1", Kind: "SealedSecret", Name: "tls", UID: "1"}}
	forServer, forAgents := w.newPullSecret("for-server"), w.newPullSecret("for-agents")
	forAgents.OwnerReferences = []metav1.OwnerReference{{APIVersion: "external-secrets.io/v1", Kind: "ExternalSecret", Name: "for-agents", UID: "2"}}
	w.Create(h, mesh, certificate, forServer, forAgents, w.newPullSecret("unused"))

	var carried corev1.SecretList
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, env.Client.List(t.Context(), &carried, client.InNamespace(w.namespace), client.HasLabels{clusterctlv1.ClusterctlMoveLabel}))
		carried.Items = slices.DeleteFunc(carried.Items, func(secret corev1.Secret) bool {
			return len(secret.OwnerReferences) > 0 || (secret.Name != forServer.Name && len(secret.Annotations) == 0)
		})
		assert.Len(c, carried.Items, 3)
	})

	target := &world{T: t, User: w.User, namespace: env.Namespace(t), wire: w.wire}
	target.startManager()
	for _, secret := range carried.Items {
		secret.Namespace, secret.ResourceVersion = target.namespace, ""
		w.Create(&secret)
	}
	for _, source := range []*corev1.Secret{certificate, forServer, forAgents} {
		arrived := &corev1.Secret{ObjectMeta: target.meta(source.Name)}
		w.eventually(func(c *assert.CollectT) { assert.NoError(c, w.Reread(arrived)) })
		assert.Equal(t, source.Type, arrived.Type)
		assert.Equal(t, source.Data, arrived.Data)
	}
}
