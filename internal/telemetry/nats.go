package telemetry

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-gitops/sluice/bus"
)

// NewNATSUp returns a gauge that asks NATS at each scrape.
func NewNATSUp(b *bus.Bus) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "sluice_nats_up", Help: "1 if NATS answers this process's request for the log."}, func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		if b.Ping(ctx) != nil {
			return 0
		}
		return 1
	})
}
