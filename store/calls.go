package store

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/bus"
)

// LastCallFor returns the object's newest event that calls for the stage next,
// or the zero Entry if it has none.
func (l *Log) LastCallFor(ctx context.Context, object bus.Key, next string) (Entry, error) {
	message, err := l.bus.Last(ctx, bus.Subject(object, "", next))
	if errors.Is(err, bus.ErrNotFound) {
		return Entry{}, nil
	}
	if err != nil {
		return Entry{}, err
	}
	return l.Decode(message)
}
