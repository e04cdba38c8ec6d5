package engine

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// AppendWindow bounds the time from a writer's last look at the sweep to its
// append. Whoever sweeps waits longer than this before it drops a payload.
const AppendWindow = 10 * time.Second

// draft is the store as seen by one whose event is yet to be appended. Until
// then no run needs its payloads, and a sweep may take those that it found in place.
type draft struct {
	*recent
	// unstored is set in a sketch, and has what was put, by digest.
	unstored map[string][]byte
	// began is the sweep as it stood before the first put.
	began atomic.Pointer[store.Sweep]
}

func (d *draft) begin(ctx context.Context) error {
	if d.began.Load() != nil {
		return nil
	}
	sweep, err := d.Sweep(ctx)
	if err == nil {
		d.began.CompareAndSwap(nil, &sweep)
	}
	return err
}

func (d *draft) Put(ctx context.Context, value []byte) (string, error) {
	if d.unstored == nil {
		return d.store(ctx, value)
	}
	digest := d.Digest(value)
	d.unstored[digest] = value
	return digest, nil
}

func (d *draft) Get(ctx context.Context, digest string) ([]byte, error) {
	if value, found := d.unstored[digest]; found {
		return value, nil
	}
	return d.recent.Get(ctx, digest)
}

func (d *draft) store(ctx context.Context, value []byte) (string, error) {
	if err := d.begin(ctx); err != nil {
		return "", err
	}
	return d.recent.Put(ctx, value)
}

// sweepBefore returns the revision of the sweep from before content's payloads were gathered, or 0.
func sweepBefore(content stages.Content) uint64 {
	if d, ok := content.(*draft); ok && d.began.Load() != nil {
		return d.began.Load().Revision
	}
	return 0
}

// appendWith appends an event that names payloads, once no sweep can take them.
// If one has, the error is [store.Lost], and the caller puts them again.
func (e *Engine) appendWith(ctx context.Context, head store.Entry, payloads *stages.Payloads, event store.Event) (store.Entry, error) {
	if err := flush(ctx, payloads.Content); err != nil {
		return store.Entry{}, err
	}
	event.Payloads = payloads.Digests
	added := stages.NewPayloads(e.Content, payloads.Digests)
	if event.Stage != store.Start { // a run under way is never dropped
		maps.DeleteFunc(added.Digests, func(slot, digest string) bool { return head.Payloads[slot] == digest })
	}
	for seen, secured := sweepBefore(payloads.Content), false; ; secured = true {
		deadline := time.Now().Add(AppendWindow)
		sweep, err := e.Content.Sweep(ctx)
		if err != nil {
			return store.Entry{}, err
		}
		if sweep.Revision == seen && (secured || !sweep.UnderWay()) {
			return e.appendBy(ctx, deadline, head, event)
		}
		if err := e.secure(ctx, added, sweep, sweep.Revision != seen); err != nil {
			return store.Entry{}, err
		}
		seen = sweep.Revision
	}
}

func (e *Engine) appendBy(ctx context.Context, deadline time.Time, head store.Entry, event store.Event) (store.Entry, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return e.append(ctx, head, event)
}

// secure keeps what the sweep condemns. With all, it also checks that no earlier sweep took the rest.
func (e *Engine) secure(ctx context.Context, payloads *stages.Payloads, sweep store.Sweep, all bool) error {
	var failure error
	err := Reach(ctx, payloads, func(digest string) bool {
		if failure == nil && (all || sweep.Condemns(digest)) {
			failure = e.Content.Keep(ctx, sweep, digest)
		}
		return failure == nil
	})
	return errors.Join(failure, err)
}
