package cli

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/telemetry"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// flushTimeout keeps a collector that does not answer from holding up a stop.
	flushTimeout      = 5 * time.Second
	concurrentScrapes = 4
)

// instruments are the metrics and traces of one serve.
type instruments struct {
	options  *serveOptions
	runs     *engine.Engine
	logger   *zap.Logger
	registry *prometheus.Registry
	// traces is nil unless the environment asks for them.
	traces *telemetry.Traces
}

// startTelemetry is called before runs appends anything.
func (o *serveOptions) startTelemetry(ctx context.Context, runs *engine.Engine, workers []engine.Worker, mux *http.ServeMux, logger *zap.Logger) (*instruments, error) {
	i := &instruments{options: o, runs: runs, logger: logger, registry: prometheus.NewRegistry()}
	if err := i.startTraces(ctx); err != nil {
		return nil, err
	}
	outcomes := telemetry.NewStages()
	for _, worker := range workers {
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
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{i.registry, ctrlmetrics.Registry}, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: zap.NewStdLog(logger), MaxRequestsInFlight: concurrentScrapes,
	}))
	return i, i.registry.Register(outcomes)
}

func (i *instruments) startTraces(ctx context.Context) error {
	otel.SetLogger(logr.Discard()) // it would quote a malformed header, token and all
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { i.logger.Warn("cannot export traces", zap.Error(err)) }))
	exporter, err := telemetry.ExporterFromEnvironment(ctx)
	if err != nil {
		return usagef("%w", err)
	}
	if exporter != nil {
		i.traces, err = telemetry.NewTraces(ctx, i.runs.Log, exporter)
	}
	return err
}

// watch adds what only a watcher exports: all queues, and under the lease, the objects.
func (i *instruments) watch(mgr manager.Manager) error {
	if i.options.listen.address == "" {
		return nil
	}
	queues := slices.DeleteFunc(allRoles(i.options.plugins.names()), func(role string) bool { return role == watchRole })
	objects := telemetry.NewObjects()
	i.registry.MustRegister(objects, telemetry.NewQueues(i.runs.Bus, append(queues, string(stages.LivePlan), string(stages.LiveWrite))))
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return objects.Watch(ctx, mgr.GetCache(), i.options.sources.scope, i.runs.Log, i.logger)
	}))
}

// stop is called when the workers have ended.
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
