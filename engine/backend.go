package engine

import (
	"context"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// broker keeps events, and delivers them as jobs. It is a [bus.Bus] or a [bus.Local].
type broker interface {
	store.Stream
	Queue(ctx context.Context, stage string, lease time.Duration) (bus.Queue, error)
	HadOutageSince(moment time.Time) bool
	Full() error
	Broken() error
	WhileWritable(ctx context.Context) (context.Context, context.CancelFunc)
}

// payloadStore is a [store.Payloads] or a [store.LocalPayloads].
type payloadStore interface {
	stages.Content
	PutNew(ctx context.Context, value []byte) (string, error)
	WasLost(digest string) bool
	Digest(value []byte) string
	Sweep(ctx context.Context) (store.Sweep, error)
	Keep(ctx context.Context, sweep store.Sweep, digest string) error
	// Generation is for the fetch stage, whose cache must notice a loss.
	Generation(ctx context.Context) (uint64, error)
}
