package telemetry

import (
	"context"
	"crypto/sha256"

	"go.opentelemetry.io/otel/trace"
)

// place is a span's position in the log. Its ids follow from that, so processes
// agree on them with nothing passed along. The run's own span has no stage.
type place struct{ run, stage string }

type placeKey struct{}

func (p place) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, placeKey{}, p)
}

// derivedIDs gives a span the ids of the place in its context.
type derivedIDs struct{}

func (d derivedIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	at, _ := ctx.Value(placeKey{}).(place)
	sum := sha256.Sum256([]byte(at.run))
	id := trace.TraceID(sum[:16])
	return id, d.NewSpanID(ctx, id)
}

func (derivedIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	at, _ := ctx.Value(placeKey{}).(place)
	sum := sha256.Sum256([]byte(at.run + "/" + at.stage))
	return trace.SpanID(sum[:8])
}
