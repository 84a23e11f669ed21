// Package statemetrics turns the objects in a manager's cache into metrics. It reads them at each scrape and
// remembers nothing, so a series ends with its object.
package statemetrics

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/reconcile"
)

// scrapeTimeout is how long a scrape waits for a cache that is still filling. Prometheus gives up after 10 s.
const scrapeTimeout = 5 * time.Second

var (
	objects = prometheus.NewDesc("werft_objects",
		"Objects of a kind, by the status of their Ready condition.", []string{"kind", "namespace", "cluster", "ready"}, nil)
	unmet = prometheus.NewDesc("werft_condition_unmet_timestamp_seconds",
		"Since when a condition has not been true. Absent while it is, and while the object is paused.",
		[]string{"kind", "namespace", "cluster", "name", "condition", "reason"}, nil)
)

// Object is an object with conditions.
type Object interface {
	client.Object
	conditions.Getter
}

// Gauge reports one value.
type Gauge func(description *prometheus.Desc, value float64, labels ...string)

// Kind says what to report of one kind.
type Kind struct {
	name       string
	list       client.ObjectList
	conditions []string
	details    func(Object, Gauge)
}

// Of describes the kind T, whose list type is that of list. The conditions are those that are true when all
// is well. details, which may be nil, reports further metrics of an object and must not change it.
func Of[T Object](list client.ObjectList, details func(T, Gauge), conditionTypes ...string) Kind {
	return Kind{name: reflect.TypeFor[T]().Elem().Name(), list: list, conditions: conditionTypes, details: func(obj Object, gauge Gauge) {
		if typed, ok := obj.(T); ok && details != nil {
			details(typed, gauge)
		}
	}}
}

// Collector is a prometheus.Collector.
type Collector struct {
	Cache client.Reader
	// Selects tells whether an object is this manager's, so that shards do not report each other's.
	Selects func(context.Context, client.Object) bool
	Kinds   []Kind
	// Details describes all that the kinds' details report.
	Details []*prometheus.Desc
}

// Describe implements prometheus.Collector.
func (c Collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range append([]*prometheus.Desc{objects, unmet}, c.Details...) {
		descriptions <- description
	}
}

// Collect implements prometheus.Collector. It leaves out a kind that cannot be read: an error would fail the
// whole scrape, and hide the metrics that say why.
func (c Collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	for _, kind := range c.Kinds {
		if err := c.collectKind(ctx, kind, gauge); err != nil {
			ctrl.Log.Error(err, "Cannot report metrics", "kind", kind.name)
		}
	}
}

func (c Collector) collectKind(ctx context.Context, kind Kind, gauge Gauge) error {
	all, err := reconcile.List[Object](ctx, c.Cache, kind.list, client.UnsafeDisableDeepCopy)
	if err != nil {
		return err
	}
	type group struct {
		namespace, cluster string
		ready              metav1.ConditionStatus
	}
	counts := map[group]float64{}
	for _, obj := range all {
		if c.Selects(ctx, obj) {
			counts[group{obj.GetNamespace(), ClusterOf(obj), readiness(obj)}]++
			kind.reportUnmet(obj, gauge)
			kind.details(obj, gauge)
		}
	}
	for g, count := range counts {
		gauge(objects, count, kind.name, g.namespace, g.cluster, string(g.ready))
	}
	return nil
}

func (k Kind) reportUnmet(obj Object, gauge Gauge) {
	if meta.IsStatusConditionTrue(obj.GetConditions(), clusterv1.PausedCondition) {
		return // Its other conditions are not updated meanwhile.
	}
	for _, condition := range obj.GetConditions() {
		if condition.Status != metav1.ConditionTrue && slices.Contains(k.conditions, condition.Type) {
			gauge(unmet, float64(condition.LastTransitionTime.Unix()),
				k.name, obj.GetNamespace(), ClusterOf(obj), obj.GetName(), condition.Type, condition.Reason)
		}
	}
}

func readiness(obj Object) metav1.ConditionStatus {
	if ready := meta.FindStatusCondition(obj.GetConditions(), clusterv1.ReadyCondition); ready != nil {
		return ready.Status
	}
	return metav1.ConditionUnknown
}

// ClusterOf returns the value of the metric label "cluster" for an object.
func ClusterOf(obj metav1.Object) string { return obj.GetLabels()[clusterv1.ClusterNameLabel] }
