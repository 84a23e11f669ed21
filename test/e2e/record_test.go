//go:build e2e

package e2e

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/werft-capi/werft/test/lab"
	"github.com/werft-capi/werft/test/released"
)

// recordVariable makes TestUpgradeFromRelease save what the release has stored, under the variable's value as its name.
const recordVariable = "WERFT_RECORD"

const (
	hostFilesCommand = `find /etc/werft-* /etc/hostname /etc/ssh/ssh_host_* /root/.ssh/authorized_keys -maxdepth 0 -type f 2>/dev/null; true`
	dumpProgram      = `import sqlite3, sys; print("\n".join(sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True).iterdump()))`
)

// record saves the recording that the tests of `make test` load.
func (u upgraded) record(t *testing.T, commit, name string) {
	t.Helper()
	r := &released.Recording{
		Commit: commit, Time: time.Now().UTC().Truncate(time.Second),
		Workloads: map[string]released.Objects{}, HostFiles: map[int64]map[string][]byte{},
	}
	for _, c := range []*cluster{u.plain, u.hybrid, u.east} {
		r.Management = slices.Concat(r.Management,
			recordObjects(t, "namespace", c.Namespace),
			recordObjects(t, "cluster-api,secrets,configmaps,statefulsets,services,persistentvolumeclaims,serviceaccounts,roles,rolebindings", "--namespace", c.Namespace))
	}
	for _, c := range u.clusters() {
		in := "--kubeconfig=" + c.workload(t).Kubeconfig
		r.Workloads[c.Name] = slices.Concat(
			recordObjects(t, in, "nodes"),
			recordObjects(t, in, "secrets", "--namespace=kube-system", "--field-selector=type=Opaque"),
			recordObjects(t, in, "configmap/coredns", "deployment/coredns", "--namespace=kube-system"),
			recordObjects(t, in, "namespaces,serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings,secrets,daemonsets,networkpolicies",
				"--all-namespaces", "--selector=app.kubernetes.io/managed-by=werft-mesh"))
	}
	for _, host := range u.hosts {
		r.HostFiles[host.Number] = map[string][]byte{}
		for file := range strings.FieldsSeq(execute(t, host.Name, "sh", "-c", hostFilesCommand)) {
			r.HostFiles[host.Number][file] = []byte(execute(t, host.Name, "cat", file))
		}
	}
	r.HeadscaleSQL = execute(t, lab.ManagementNode, "python3", "-c", dumpProgram, path.Join(lab.HeadscaleDir(u.east.Namespace), "db.sqlite"))

	var err error
	r.Hetzner, err = env.Sim().State(t.Context())
	require.NoError(t, err)
	for _, project := range r.Hetzner.Projects {
		for i := range project.Servers {
			// Hetzner never returns it, and the bootstrap Secrets have a copy.
			project.Servers[i].UserData = ""
		}
	}

	r.Rewrite(t, toLoopback).Save(t, name)
}

// toLoopback replaces the lab's public addresses by those that the simulator has outside the lab.
func toLoopback(text []byte) []byte {
	return bytes.ReplaceAll(text, []byte("198.18."), []byte("127.64."))
}

func execute(t *testing.T, node string, argv ...string) string {
	t.Helper()
	out, err := env.Exec(t.Context(), node, argv...)
	require.NoError(t, err)
	return out
}

// recordObjects returns what `kubectl get` finds with args.
func recordObjects(t *testing.T, args ...string) (objects released.Objects) {
	t.Helper()
	out, err := env.Kubectl(t.Context(), nil, append([]string{"get", "--output=json", "--show-managed-fields"}, args...)...)
	require.NoError(t, err)
	found := &unstructured.Unstructured{}
	require.NoError(t, found.UnmarshalJSON(out))
	items := []unstructured.Unstructured{*found}
	if found.IsList() {
		list, err := found.ToList()
		require.NoError(t, err)
		items = list.Items
	}
	for _, object := range items {
		if object.GetName() == "kube-root-ca.crt" || object.GetKind() == "Secret" && strings.HasSuffix(object.GetName(), "-kubeconfig") {
			continue
		}
		object.SetResourceVersion("")
		// Only the entries of Werft's own applies decide what it does next. The others would double the size.
		fields := slices.DeleteFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Operation != metav1.ManagedFieldsOperationApply || !strings.HasPrefix(entry.Manager, "werft")
		})
		if object.SetManagedFields(nil); len(fields) > 0 {
			object.SetManagedFields(fields)
		}
		objects = append(objects, &object)
	}
	return objects
}
