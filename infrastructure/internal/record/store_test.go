package record_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/record"
)

const oldFormat = `{"ownerID":"id","additions":[{"kind":"Label","value":"team"}]}`

// oldMachine returns a machine whose record v0.1.0 wrote, and its store.
func oldMachine(t *testing.T, adjust func(*infrav1.HCloudMachine)) (*infrav1.HCloudMachine, *record.Store) {
	machine := &infrav1.HCloudMachine{ObjectMeta: metav1.ObjectMeta{
		Name: "worker", Finalizers: []string{infrav1.HCloudMachineFinalizer}, Annotations: map[string]string{infrav1.RecordAnnotation: oldFormat},
	}}
	machine.Status.Record = infrav1.Record{OwnerID: "id", Additions: []infrav1.Addition{{Kind: "Label", Value: "team"}}}
	adjust(machine)
	scheme := runtime.NewScheme()
	require.NoError(t, infrav1.AddToScheme(scheme))
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(machine).Build()
	return machine, record.NewStore(c, machine, infrav1.HCloudMachineFinalizer)
}

func addKeys(keys ...string) func(*infrav1.Record) {
	return func(r *infrav1.Record) { r.LabelKeys = append(r.LabelKeys, keys...) }
}

func TestOldFormatIsRewrittenOnlyForAChange(t *testing.T) {
	machine, store := oldMachine(t, func(*infrav1.HCloudMachine) {})
	before := machine.DeepCopy()
	require.NoError(t, store.Write(t.Context(), addKeys("team")))
	assert.Equal(t, before, machine)

	require.NoError(t, store.Update(t.Context(), addKeys("team", "pool")))
	assert.JSONEq(t, `{"ownerID":"id","labelKeys":["pool","team"]}`, machine.Annotations[infrav1.RecordAnnotation])
	assert.Equal(t, infrav1.Record{OwnerID: "id", LabelKeys: []string{"pool", "team"}}, machine.Status.Record)
}

func TestWritePutsBackALostCopy(t *testing.T) {
	for name, lose := range map[string]func(*infrav1.HCloudMachine){
		"stripped annotation": func(m *infrav1.HCloudMachine) { m.Annotations, m.Finalizers = nil, nil },
		"mangled annotation": func(m *infrav1.HCloudMachine) {
			m.Annotations[infrav1.RecordAnnotation] = `{"ownerID":"other","firewalls":"x"}`
		},
		"dropped status": func(m *infrav1.HCloudMachine) { m.Status.Record = infrav1.Record{} },
	} {
		t.Run(name, func(t *testing.T) {
			machine, store := oldMachine(t, lose)
			require.NoError(t, store.Write(t.Context(), addKeys()))
			assert.Equal(t, []string{infrav1.HCloudMachineFinalizer}, machine.Finalizers)
			want := infrav1.Record{OwnerID: "id", LabelKeys: []string{"team"}}
			assert.Equal(t, want, record.Of(&infrav1.HCloudMachine{ObjectMeta: machine.ObjectMeta}))
			assert.Equal(t, want, record.Of(&infrav1.HCloudMachine{Status: machine.Status}))
		})
	}
}

func TestUpdateWithoutAChangeAddsNoFinalizer(t *testing.T) {
	machine, store := oldMachine(t, func(m *infrav1.HCloudMachine) { m.Finalizers = nil })
	require.NoError(t, store.Update(t.Context(), addKeys("team")))
	assert.Empty(t, machine.Finalizers)
}

func TestStagedChangeIsSavedByTheNextWrite(t *testing.T) {
	machine, store := oldMachine(t, func(*infrav1.HCloudMachine) {})
	store.Stage(addKeys("pool"))
	assert.JSONEq(t, oldFormat, machine.Annotations[infrav1.RecordAnnotation])
	require.NoError(t, store.Write(t.Context(), addKeys()))
	assert.Equal(t, []string{"pool", "team"}, record.Of(machine).LabelKeys)
}
