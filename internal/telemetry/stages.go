// Package telemetry turns events into Prometheus metrics and OpenTelemetry traces.
//
// A process reports the stages whose outcomes it appended. An outcome is
// appended once, so the sum over all processes counts each once.
//
// Start at [Stages] for the metrics of stages, [Objects] for Flux's metrics of each object,
// [Queues] for queue depths, and [Traces].
package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-gitops/sluice/store"
)

// Stages collects the latency and the outcomes of each stage.
type Stages struct {
	waited, worked    *prometheus.HistogramVec
	outcomes, started *prometheus.CounterVec
}

// NewStages returns a collector that has seen no event.
func NewStages() *Stages {
	buckets := []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800}
	return &Stages{
		waited: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sluice_stage_wait_seconds", Buckets: buckets,
			Help: "Time from the event that called for a stage to the start of its last attempt.",
		}, []string{"stage"}),
		worked: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sluice_stage_duration_seconds", Buckets: buckets,
			Help: "Time that a worker spent on a stage's last attempt.",
		}, []string{"stage"}),
		outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_stage_outcomes_total",
			Help: "Stages that ended, by outcome.",
		}, []string{"stage", "outcome"}),
		started: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_runs_started_total",
			Help: "Runs that started, by reason.",
		}, []string{"kind", "reason"}),
	}
}

// Expect sets a stage's counters to zero, so that rate() sees its first failure.
func (s *Stages) Expect(stage string) {
	for _, outcome := range []store.Outcome{store.Succeeded, store.Failed, store.Superseded} {
		s.outcomes.WithLabelValues(stage, string(outcome))
	}
}

// Record counts entry, which this process has appended after head.
func (s *Stages) Record(head, entry store.Entry) {
	if entry.Stage == store.Start {
		s.started.WithLabelValues(entry.Object.Kind, entry.Reason).Inc()
		return
	}
	s.outcomes.WithLabelValues(entry.Stage, string(entry.Outcome)).Inc()
	s.waited.WithLabelValues(entry.Stage).Observe(waitBefore(head, entry).Seconds())
	if byWorker(entry) {
		s.worked.WithLabelValues(entry.Stage).Observe(entry.Took.Seconds())
	}
}

// byWorker is false for the gate, and for a stage that was superseded from outside.
func byWorker(entry store.Entry) bool { return entry.Attempt > 0 }

// waitBefore returns how long entry's stage waited for a worker. The times may come from two machines'
// clocks, so a negative wait counts as zero.
func waitBefore(head, entry store.Entry) time.Duration {
	wait := entry.Time.Sub(head.Time)
	if byWorker(entry) {
		wait -= entry.Took
	}
	return max(wait, 0)
}

// Describe implements [prometheus.Collector].
func (s *Stages) Describe(out chan<- *prometheus.Desc) {
	for _, part := range s.parts() {
		part.Describe(out)
	}
}

// Collect implements [prometheus.Collector].
func (s *Stages) Collect(out chan<- prometheus.Metric) {
	for _, part := range s.parts() {
		part.Collect(out)
	}
}

func (s *Stages) parts() []prometheus.Collector {
	return []prometheus.Collector{s.waited, s.worked, s.outcomes, s.started}
}
