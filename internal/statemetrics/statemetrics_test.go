package statemetrics

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/werft-capi/werft/test/metricstest"
)

const unmetName = "werft_condition_unmet_timestamp_seconds"

var detail = prometheus.NewDesc("werft_detail", "A kind's own metric.", []string{"name"}, nil)

func condition(conditionType string, status metav1.ConditionStatus) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: status, Reason: "Because", LastTransitionTime: metav1.NewTime(time.Unix(1000, 0))}
}

func machine(name string, conditions ...metav1.Condition) *clusterv1.Machine {
	return &clusterv1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: "demo"}},
		Status:     clusterv1.MachineStatus{Conditions: conditions},
	}
}

// serve reports Machines, after a kind that the client cannot list.
func serve(t *testing.T, machines ...client.Object) (*prometheus.Registry, client.Client) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(clusterv1.GroupVersion, &clusterv1.Machine{}, &clusterv1.MachineList{})
	api, registry := fake.NewClientBuilder().WithScheme(scheme).WithObjects(machines...).Build(), prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(Collector{
		Cache:   api,
		Selects: func(_ context.Context, obj client.Object) bool { return obj.GetName() != "other-shard" },
		Details: []*prometheus.Desc{detail},
		Kinds: []Kind{
			Of[*clusterv1.Cluster](&clusterv1.ClusterList{}, nil),
			Of(&clusterv1.MachineList{}, func(m *clusterv1.Machine, gauge Gauge) { gauge(detail, 1, m.Name) }, "Ready"),
		},
	}))
	return registry, api
}

func TestTheShardsObjectsAreCountedByReadiness(t *testing.T) {
	registry, _ := serve(t, machine("a", condition("Ready", "True")), machine("b", condition("Ready", "True")),
		machine("c", condition("Ready", "False")), machine("new"), machine("other-shard"))
	scrape := metricstest.Gather(t, registry)
	for ready, count := range map[string]float64{"True": 2, "False": 1, "Unknown": 1} {
		assert.Equal(t, []float64{count}, scrape.Values("werft_objects", "kind=Machine", "namespace=team", "cluster=demo", "ready="+ready), ready)
	}
	assert.Len(t, scrape.Values("werft_detail"), 4)
}

func TestUnmetConditions(t *testing.T) {
	for name, c := range map[string]struct {
		conditions []metav1.Condition
		reported   bool
	}{
		"false is reported":             {[]metav1.Condition{condition("Ready", "False")}, true},
		"unknown is reported":           {[]metav1.Condition{condition("Ready", "Unknown")}, true},
		"true is not":                   {[]metav1.Condition{condition("Ready", "True")}, false},
		"one that is not listed is not": {[]metav1.Condition{condition("Deleting", "False")}, false},
		"a paused object's is not":      {[]metav1.Condition{condition("Ready", "False"), condition("Paused", "True")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			registry, _ := serve(t, machine("a", c.conditions...))
			if scrape := metricstest.Gather(t, registry); c.reported {
				assert.Equal(t, []float64{1000}, scrape.Values(unmetName, "name=a", "condition=Ready", "reason=Because"))
			} else {
				assert.Empty(t, scrape.Values(unmetName))
			}
		})
	}
}

func TestASeriesEndsWithItsObject(t *testing.T) {
	registry, api := serve(t, machine("a", condition("Ready", "False")))
	require.NotEmpty(t, metricstest.Gather(t, registry).Values(unmetName))
	require.NoError(t, api.Delete(t.Context(), machine("a")))
	families, err := registry.Gather()
	require.NoError(t, err)
	assert.Empty(t, families)
}
