package telemetry

import (
	"strconv"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// objectID has the labels by which Flux's metrics name an object.
type objectID struct{ kind, name, namespace string }

// Objects collects Flux's metrics for each object. An object has series only
// while it exists, so their number follows the cluster and not its history.
type Objects struct {
	condition, suspended, info *prometheus.Desc
	// These have a series only while their value is not 0.
	failing, held, changeHeld, rolledBack, warnings *prometheus.Desc
	durations                                       *prometheus.HistogramVec

	mutex  sync.Mutex
	states map[objectID]state
}

// NewObjects returns a collector that is empty until [Objects.Watch] runs.
func NewObjects() *Objects {
	own := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"kind", "name", "namespace"}, nil)
	}
	return &Objects{
		failing:    own("sluice_failing", "1 while an object fails, also during its retries."),
		held:       own("sluice_deletions_held", "Objects, or a Fleet's clusters, whose deletion waits for approval."),
		changeHeld: own("sluice_change_held", "1 while a ChangePolicy holds a change."),
		rolledBack: own("sluice_rolled_back", "1 while a rollback is in force."),
		warnings:   own("sluice_warnings", "Warnings of an object's last run."),
		condition: prometheus.NewDesc("gotk_reconcile_condition", "1 for the status that an object's Ready condition has.",
			[]string{"kind", "name", "namespace", "type", "status"}, nil),
		suspended: prometheus.NewDesc("gotk_suspend_status", "1 while an object is suspended.",
			[]string{"kind", "name", "namespace"}, nil),
		info: prometheus.NewDesc("gotk_resource_info", "An object's state, as Flux has kube-state-metrics export it.", []string{
			"customresource_group", "customresource_version", "customresource_kind", "name", "exported_namespace",
			"ready", "suspended", "revision", "source_name", "url", "endpoint", "bucket_name",
		}, nil),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "gotk_reconcile_duration_seconds",
			Help:    "Time that an object's runs took, without the wait at the gate.",
			Buckets: prometheus.ExponentialBucketsRange(0.01, 1800, 10), // Flux's, so that the two can be summed
		}, []string{"kind", "name", "namespace"}),
		states: map[objectID]state{},
	}
}

func (o *Objects) set(id objectID, now state) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.states[id] = now
}

func (o *Objects) forget(id objectID) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	delete(o.states, id)
	o.durations.DeleteLabelValues(id.kind, id.name, id.namespace)
}

// observe ignores a run whose object is deleted, because nothing would remove its series.
func (o *Objects) observe(id objectID, took time.Duration) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if _, exists := o.states[id]; exists {
		o.durations.WithLabelValues(id.kind, id.name, id.namespace).Observe(took.Seconds())
	}
}

// Describe implements [prometheus.Collector].
func (o *Objects) Describe(out chan<- *prometheus.Desc) {
	out <- o.condition
	out <- o.suspended
	out <- o.info
	out <- o.failing
	out <- o.held
	out <- o.changeHeld
	out <- o.rolledBack
	out <- o.warnings
	o.durations.Describe(out)
}

// Collect implements [prometheus.Collector].
func (o *Objects) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, holds bool, labels ...string) {
		var value float64
		if holds {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for id, s := range o.states {
		for _, status := range []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown} {
			gauge(o.condition, s.ready == status, id.kind, id.name, id.namespace, meta.ReadyCondition, string(status))
		}
		gauge(o.suspended, s.suspended, id.kind, id.name, id.namespace)
		gauge(o.info, true, s.kind.Group, s.kind.Version, id.kind, id.name, id.namespace,
			string(s.ready), strconv.FormatBool(s.suspended), s.revision, s.sourceName, s.url, s.endpoint, s.bucketName)
		for desc, holds := range map[*prometheus.Desc]bool{o.failing: s.failing, o.rolledBack: s.rolledBack, o.changeHeld: s.changeHeld} {
			if holds {
				gauge(desc, true, id.kind, id.name, id.namespace)
			}
		}
		for desc, count := range map[*prometheus.Desc]int{o.held: s.held, o.warnings: s.warnings} {
			if count > 0 {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(count), id.kind, id.name, id.namespace)
			}
		}
	}
	o.durations.Collect(out)
}
