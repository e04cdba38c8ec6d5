package telemetry

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/store"
)

// Traces exports a trace for each run. A stage's span comes from the process
// that recorded its outcome, and the run's span from the process that ended the run.
type Traces struct {
	log      *store.Log
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

// NewTraces sends spans to exporter in the background, and drops spans when the queue is full.
func NewTraces(ctx context.Context, log *store.Log, exporter sdktrace.SpanExporter) (*Traces, error) {
	writer := engine.ThisWriter()
	process, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName("sluice"), semconv.ServiceVersion(writer.Sluice), semconv.HostName(writer.Host)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(process), sdktrace.WithIDGenerator(derivedIDs{}))
	return &Traces{log: log, provider: provider, tracer: provider.Tracer("github.com/sluice-gitops/sluice")}, nil
}

// Record makes the span of entry, which this process has appended after head.
func (t *Traces) Record(ctx context.Context, head, entry store.Entry) error {
	if entry.Stage == store.Start {
		return nil
	}
	// This parent is never ended, so it is never exported. It makes the sampler decide as for the run's real span.
	runCtx, parent := t.startRun(ctx, entry)
	_, span := t.tracer.Start(spanPosition{entry.Run, entry.Stage}.addTo(runCtx), entry.Stage,
		trace.WithTimestamp(entry.Time.Add(-entry.Took)),
		trace.WithAttributes(attribute.Int("sluice.attempt", entry.Attempt), attribute.Float64("sluice.wait_seconds", waitBefore(head, entry).Seconds())))
	endSpan(span, entry)
	if !entry.Ended() || !parent.IsRecording() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	run, err := t.log.Run(ctx, entry.Run)
	if err != nil {
		return err
	}
	_, span = t.startRun(ctx, entry, trace.WithTimestamp(run.First().Time), trace.WithAttributes(attribute.String("sluice.trigger", run.First().Reason)))
	endSpan(span, entry)
	return nil
}

func (t *Traces) startRun(ctx context.Context, entry store.Entry, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	return t.tracer.Start(spanPosition{run: entry.Run}.addTo(ctx), "reconcile "+entry.Object.Kind, append(options, trace.WithNewRoot())...)
}

// endSpan sets attributes only from the event, which holds no secrets.
func endSpan(span trace.Span, entry store.Entry) {
	span.SetAttributes(
		attribute.String("sluice.run", entry.Run),
		attribute.String("sluice.cluster", entry.Object.Cluster),
		attribute.String("sluice.kind", entry.Object.Kind),
		attribute.String("sluice.namespace", entry.Object.Namespace),
		attribute.String("sluice.name", entry.Object.Name),
		attribute.String("sluice.revision", entry.Revision),
		attribute.String("sluice.outcome", string(entry.Outcome)),
	)
	if entry.Outcome == store.Failed {
		span.SetAttributes(attribute.String("sluice.reason", entry.Reason))
		span.SetStatus(codes.Error, entry.Message)
	}
	span.End(trace.WithTimestamp(entry.Time))
}

// Close sends the remaining spans.
func (t *Traces) Close(ctx context.Context) error { return t.provider.Shutdown(ctx) }
