package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/telemetry"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// flushTimeout keeps a collector that does not answer from holding up a stop.
	flushTimeout      = 5 * time.Second
	concurrentScrapes = 4
)

// NewTraceExporter returns the exporter that the OTEL_* variables configure, or nil.
// It also sends OpenTelemetry's errors to logger.
func NewTraceExporter(ctx context.Context, logger *zap.Logger) (sdktrace.SpanExporter, error) {
	otel.SetLogger(logr.Discard()) // the library would log a malformed header, with any token in it
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("cannot export traces", zap.Error(err)) }))
	return telemetry.ExporterFromEnvironment(ctx)
}

// instruments are the metrics and traces of one process.
type instruments struct {
	engine   *engine.Engine
	logger   *zap.Logger
	registry *prometheus.Registry
	// traces is nil if there is no exporter.
	traces *telemetry.Traces
}

// startTelemetry records each event that runs appends. Call it before anything is appended.
func startTelemetry(ctx context.Context, runs *engine.Engine, ownWorkers []engine.Worker, exporter sdktrace.SpanExporter, logger *zap.Logger) (*instruments, error) {
	i := &instruments{engine: runs, logger: logger, registry: prometheus.NewRegistry()}
	if exporter != nil {
		traces, err := telemetry.NewTraces(ctx, runs.Log, exporter)
		if err != nil {
			return nil, err
		}
		i.traces = traces
	}
	outcomes := telemetry.NewStages()
	for _, worker := range ownWorkers {
		outcomes.Expect(string(worker.Name))
	}
	runs.Appended = func(head, entry store.Entry) {
		outcomes.Record(head, entry)
		if i.traces == nil {
			return
		}
		if err := i.traces.Record(context.WithoutCancel(ctx), head, entry); err != nil {
			logger.Warn("cannot trace a run", zap.String("run", entry.Run), zap.Error(err))
		}
	}
	return i, errors.Join(i.registry.Register(outcomes), i.registry.Register(telemetry.NewNATSUp(runs.Bus)))
}

// handler serves /metrics.
func (i *instruments) handler() http.Handler {
	return promhttp.HandlerFor(prometheus.Gatherers{i.registry, ctrlmetrics.Registry}, promhttp.HandlerOpts{
		ErrorHandling:       promhttp.ContinueOnError,
		ErrorLog:            zap.NewStdLog(i.logger),
		MaxRequestsInFlight: concurrentScrapes,
	})
}

// addControllerMetrics exports the depth of every queue and, while this process is the leader, the state of each object.
func (i *instruments) addControllerMetrics(mgr manager.Manager, scope controller.Scope, plugins []stages.Name) error {
	objects := telemetry.NewObjects()
	i.registry.MustRegister(objects, telemetry.NewQueues(i.engine.Bus, workers.QueueNames(plugins)))
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return objects.Watch(ctx, mgr.GetCache(), scope, i.engine.Log, i.logger)
	}))
}

// stop sends the remaining spans. Call it after the workers have ended.
func (i *instruments) stop() {
	if i.traces == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := i.traces.Close(ctx); err != nil {
		i.logger.Warn("cannot export the last traces", zap.Error(err))
	}
}
