package telemetry

import (
	"context"
	"crypto/sha256"

	"go.opentelemetry.io/otel/trace"
)

// spanPosition is a span's position in the log. The span's ids are derived from it, so all
// processes agree on them without propagating a context. The run's own span has no stage.
type spanPosition struct{ run, stage string }

type spanPositionKey struct{}

func (p spanPosition) addTo(ctx context.Context) context.Context {
	return context.WithValue(ctx, spanPositionKey{}, p)
}

// derivedIDs gives a span the ids of the position in its context.
type derivedIDs struct{}

func (d derivedIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	at, _ := ctx.Value(spanPositionKey{}).(spanPosition)
	sum := sha256.Sum256([]byte(at.run))
	id := trace.TraceID(sum[:16])
	return id, d.NewSpanID(ctx, id)
}

func (derivedIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	at, _ := ctx.Value(spanPositionKey{}).(spanPosition)
	sum := sha256.Sum256([]byte(at.run + "/" + at.stage))
	return trace.SpanID(sum[:8])
}
