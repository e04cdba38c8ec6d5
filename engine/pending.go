package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// AppendWindow limits the time between a writer's last check for a sweep and its append. A sweep waits
// longer than this before it deletes a payload.
const AppendWindow = 10 * time.Second

// pendingContent is the payload store for an event that has not been appended yet. Until then no run needs its
// payloads, so a sweep may delete those that were already stored.
type pendingContent struct {
	*payloadCache
	// unstored has the values that were put, by digest. It is nil unless writes are deferred: see [Engine.NewDeferredPayloads].
	unstored map[string][]byte
	// skipped has the values that were put, but not sent, since the store had just had them. It is by digest.
	skipped sync.Map
	// firstSweep is a state of the sweep from before the first put.
	firstSweep atomic.Pointer[store.Sweep]
}

// begin records the state of the sweep, unless it is recorded already.
func (p *pendingContent) begin(ctx context.Context) error {
	if p.firstSweep.Load() != nil {
		return nil
	}
	sweep, err := p.recentSweep(ctx)
	if err == nil {
		p.firstSweep.CompareAndSwap(nil, &sweep)
	}
	return err
}

func (p *pendingContent) Put(ctx context.Context, value []byte) (string, error) {
	if p.unstored == nil {
		return p.store(ctx, value)
	}
	digest := p.Digest(value)
	p.unstored[digest] = value
	return digest, nil
}

func (p *pendingContent) Get(ctx context.Context, digest string) ([]byte, error) {
	if value, found := p.unstored[digest]; found {
		return value, nil
	}
	return p.payloadCache.Get(ctx, digest)
}

func (p *pendingContent) store(ctx context.Context, value []byte) (string, error) {
	if err := p.begin(ctx); err != nil {
		return "", err
	}
	if len(value) > maxCachedValue {
		return p.payloadCache.Put(ctx, value)
	}
	digest := p.Digest(value)
	if p.isStoredDuring(*p.firstSweep.Load(), digest) {
		p.skipped.Store(digest, slices.Clone(value))
		return digest, nil
	}
	return digest, p.putSmall(ctx, digest, value)
}

// storeSkipped makes the puts that were skipped. A sweep may since have deleted their values.
func storeSkipped(ctx context.Context, content stages.Content) error {
	p, isPending := content.(*pendingContent)
	if !isPending {
		return nil
	}
	for _, skipped := range p.skipped.Range {
		value, _ := skipped.([]byte)
		if _, err := p.payloadCache.Put(ctx, value); err != nil {
			return err
		}
	}
	p.skipped.Clear()
	return nil
}

// sweepBefore returns the revision that the sweep had before content's first put, or 0.
func sweepBefore(content stages.Content) uint64 {
	if p, ok := content.(*pendingContent); ok && p.firstSweep.Load() != nil {
		return p.firstSweep.Load().Revision
	}
	return 0
}

// appendWith appends an event that names payloads, after protecting them from sweeps. If a sweep has
// already deleted one, the error satisfies [store.Lost], and the caller must put the payloads again.
func (e *Engine) appendWith(ctx context.Context, head store.Entry, payloads *stages.Payloads, event store.Event) (store.Entry, error) {
	if err := flush(ctx, payloads.Content); err != nil {
		return store.Entry{}, err
	}
	event.Payloads = payloads.Digests
	added := stages.NewPayloads(e.payloadCache.payloadStore, payloads.Digests)
	if event.Stage != store.Start { // the earlier payloads of an unfinished run are never swept
		maps.DeleteFunc(added.Digests, func(slot, digest string) bool { return head.Payloads[slot] == digest })
	}
	if len(added.Digests) == 0 {
		return e.append(ctx, head, event)
	}
	seen := sweepBefore(payloads.Content)
	protected := false
	for {
		deadline := time.Now().Add(AppendWindow)
		sweep, err := e.payloadCache.Sweep(ctx)
		if err != nil {
			return store.Entry{}, err
		}
		safe := protected || !sweep.InProgress()
		if sweep.Revision == seen && safe {
			return e.appendBy(ctx, deadline, head, event)
		}
		if err := storeSkipped(ctx, payloads.Content); err != nil {
			return store.Entry{}, err
		}
		if err := e.protect(ctx, added, sweep, sweep.Revision != seen); err != nil {
			return store.Entry{}, err
		}
		seen = sweep.Revision
		protected = true
	}
}

func (e *Engine) appendBy(ctx context.Context, deadline time.Time, head store.Entry, event store.Event) (store.Entry, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return e.append(ctx, head, event)
}

// protect keeps the payloads that the sweep may delete. With all, it also checks that no earlier sweep
// has deleted the others.
func (e *Engine) protect(ctx context.Context, payloads *stages.Payloads, sweep store.Sweep, all bool) error {
	var failure error
	err := Reach(ctx, payloads, func(digest string) bool {
		atRisk := all || sweep.MayDelete(digest)
		if failure == nil && atRisk {
			failure = e.payloadCache.Keep(ctx, sweep, digest)
		}
		return failure == nil
	})
	return errors.Join(failure, err)
}

// NewDeferredPayloads is like [Engine.NewPayloads], for the inputs of a run that may never start. The values stay
// in memory until an event names them. The result is not safe for concurrent use.
func (e *Engine) NewDeferredPayloads() *stages.Payloads {
	return stages.NewPayloads(&pendingContent{payloadCache: e.payloadCache, unstored: map[string][]byte{}}, nil)
}

// flush stores the values whose writes were deferred.
func flush(ctx context.Context, content stages.Content) error {
	p, isPending := content.(*pendingContent)
	if !isPending {
		return nil
	}
	for digest, value := range p.unstored {
		if _, err := p.store(ctx, value); err != nil {
			return err
		}
		delete(p.unstored, digest)
	}
	return nil
}
