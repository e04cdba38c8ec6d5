package telemetry_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/telemetry"
	"github.com/sluice-gitops/sluice/store"
)

// keptSpans outlives a shutdown.
type keptSpans struct{ tracetest.InMemoryExporter }

func (*keptSpans) Shutdown(context.Context) error { return nil }

func TestASampledTraceIsWhole(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
	ctx := t.Context()
	events, err := bus.InMemory(ctx)
	require.NoError(t, err)
	t.Cleanup(events.Close)
	log, exported := store.NewLog(events), &keptSpans{}
	processes := make([]*telemetry.Traces, 2)
	for i := range processes {
		processes[i], err = telemetry.NewTraces(ctx, log, exported)
		require.NoError(t, err)
	}

	const runs = 40
	steps := []string{store.Start, "fetch", "build", store.End}
	for run := range runs {
		object := bus.Key{Cluster: "local", Kind: "Kustomization", Namespace: "team", Name: fmt.Sprint(run)}
		var head store.Entry
		for i, stage := range steps[:3] {
			entry, err := log.Append(ctx, head, store.Event{Object: object, Run: head.Run, Stage: stage, Next: steps[i+1], Outcome: store.Succeeded})
			require.NoError(t, err)
			require.NoError(t, processes[i%2].Record(ctx, head, entry))
			head = entry
		}
	}
	for _, process := range processes {
		require.NoError(t, process.Close(ctx))
	}

	traces := map[trace.TraceID][]string{}
	for _, span := range exported.GetSpans() {
		traces[span.SpanContext.TraceID()] = append(traces[span.SpanContext.TraceID()], span.Name)
	}
	require.NotEmpty(t, traces)
	require.Less(t, len(traces), runs)
	for _, names := range traces {
		require.ElementsMatch(t, []string{"reconcile Kustomization", "fetch", "build"}, names)
	}
}
