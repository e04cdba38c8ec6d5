package telemetry

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history/retention"
)

// Store collects the size of the store, which it reads from NATS at each scrape.
type Store struct {
	engine                     *engine.Engine
	bound                      retention.Bound
	used, bounded, limit, full *prometheus.Desc
}

// NewStore returns a collector for the store of runs.
func NewStore(runs *engine.Engine, bound retention.Bound) *Store {
	return &Store{
		engine: runs, bound: bound,
		used:    prometheus.NewDesc("sluice_store_bytes", "The size of the store, as JetStream counts it.", nil, nil),
		bounded: prometheus.NewDesc("sluice_store_bound_bytes", "The size at which the oldest runs are dropped, or new runs stop.", nil, nil),
		limit:   prometheus.NewDesc("sluice_store_limit_bytes", "The size at which JetStream refuses writes.", nil, nil),
		full:    prometheus.NewDesc("sluice_store_full", "1 while runs cannot start or be recorded for lack of room.", nil, nil),
	}
}

// Describe implements [prometheus.Collector].
func (s *Store) Describe(out chan<- *prometheus.Desc) {
	out <- s.used
	out <- s.bounded
	out <- s.limit
	out <- s.full
}

// Collect leaves out the sizes that are not known.
func (s *Store) Collect(out chan<- prometheus.Metric) {
	full := 0.0
	if s.engine.Full() != nil {
		full = 1
	}
	out <- prometheus.MustNewConstMetric(s.full, prometheus.GaugeValue, full)
	if !s.engine.Bus.Connected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	usage, err := s.engine.Bus.Usage(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(s.used, err)
		return
	}
	for desc, bytes := range map[*prometheus.Desc]int64{s.used: usage.Used, s.bounded: s.bound.Of(usage), s.limit: usage.Limit} {
		if bytes > 0 {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(bytes))
		}
	}
}
