package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-gitops/sluice/bus"
)

// lookupTimeout is well below Prometheus' own 10 seconds, so that a slow NATS does not fail the whole scrape.
const lookupTimeout = 3 * time.Second

// Queues collects the depth of queues, which it reads from NATS at each scrape.
type Queues struct {
	bus               *bus.Bus
	stages            []string
	waiting, inFlight *prometheus.Desc
}

// NewQueues returns a collector for the queues of stages. The list must have no duplicates.
func NewQueues(b *bus.Bus, stages []string) *Queues {
	return &Queues{
		bus: b, stages: stages,
		waiting:  prometheus.NewDesc("sluice_queue_depth", "Jobs that no worker has taken yet.", []string{"stage"}, nil),
		inFlight: prometheus.NewDesc("sluice_queue_in_flight", "Jobs that a worker holds, or has given back to be tried again.", []string{"stage"}, nil),
	}
}

// Describe implements [prometheus.Collector].
func (q *Queues) Describe(out chan<- *prometheus.Desc) {
	out <- q.waiting
	out <- q.inFlight
}

// Collect leaves out a queue that it cannot measure: a zero would scale its workers down.
func (q *Queues) Collect(out chan<- prometheus.Metric) {
	if !q.bus.Connected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	var lookups sync.WaitGroup
	for _, stage := range q.stages {
		lookups.Go(func() {
			depth, err := q.bus.Depth(ctx, stage)
			if err != nil {
				out <- prometheus.NewInvalidMetric(q.waiting, err)
				return
			}
			out <- prometheus.MustNewConstMetric(q.waiting, prometheus.GaugeValue, float64(depth.Waiting), stage)
			out <- prometheus.MustNewConstMetric(q.inFlight, prometheus.GaugeValue, float64(depth.InFlight), stage)
		})
	}
	lookups.Wait()
}
