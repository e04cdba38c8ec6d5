package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// run is an object's newest run. One that has none gets an ended run of no
// owner, which is due like that of an earlier object of the same name.
type run struct {
	store.Run
	owner stages.Owner

	engine *engine.Engine
}

func keyOf(kind string, name client.ObjectKey) bus.Key {
	return bus.Key{Cluster: store.LocalCluster, Kind: kind, Namespace: name.Namespace, Name: name.Name}
}

func ownerOf(object client.Object) stages.Owner {
	return stages.Owner{
		UID:         object.GetUID(),
		Generation:  object.GetGeneration(),
		RequestedAt: object.GetAnnotations()[meta.ReconcileRequestAnnotation],
		Deleting:    !object.GetDeletionTimestamp().IsZero(),
	}
}

func (a access) newestRun(ctx context.Context, key bus.Key) (*run, error) {
	newest := &run{Run: store.Run{{Event: store.Event{Next: store.End}}}, engine: a.engine}
	head, err := a.engine.Log.Head(ctx, key)
	if err != nil || head.Sequence == 0 {
		return newest, err
	}
	if newest.Run, err = a.engine.Log.RunOf(ctx, head); err != nil {
		return nil, err
	}
	newest.owner, _, err = payload(ctx, newest, stages.OwnerSlot)
	return newest, err
}

// payload reads a slot of r. One that is lost counts as empty, so that damage to
// an old run cannot keep a new one from starting.
func payload[T any](ctx context.Context, r *run, slot stages.Slot[T]) (value T, found bool, err error) {
	value, err = slot.Get(ctx, r.engine.Payloads(r.Last()))
	if errors.Is(err, stages.ErrEmptySlot) || store.Lost(err) {
		return value, false, nil
	}
	return value, err == nil, err
}

// redact masks the run's secrets in text. A variable may stand in an object's name.
func (r *run) redact(ctx context.Context, text string) string {
	secrets, err := stages.ReadSecrets(ctx, r.engine.Payloads(r.Last()))
	if err != nil {
		return "the details are withheld, since the run's secrets cannot be read to mask them"
	}
	return secrets.Redact(text)
}

func (r *run) id() string { return r.First().Run }

func (r *run) ended() bool { return r.Last().Ended() }

func (r *run) endedAs(outcome store.Outcome) bool { return r.ended() && r.Last().Outcome == outcome }

// finished reports whether r has an outcome of its own.
func (r *run) finished() bool { return r.endedAs(store.Succeeded) || r.endedAs(store.Failed) }

func (r *run) waitsFor(stage stages.Name) bool { return r.Last().Next == string(stage) }

// writes reports whether a worker may be writing to the cluster for r.
func (r *run) writes() bool { return r.waitsFor(stages.Apply) || r.waitsFor(stages.LiveWrite) }

// passed goes by the route, since one event may stand for several stages.
func (r *run) passed(stage stages.Name) bool {
	return r.Last().Passed(string(stage))
}

func (r *run) took() time.Duration { return r.Last().Time.Sub(r.First().Time) }

// conclude records the outcome of the stage that r waits for.
func (r *run) conclude(ctx context.Context, summary string, cause error) error {
	entry, err := r.engine.Conclude(ctx, r.Last(), summary, cause)
	if err == nil {
		r.Run = append(r.Run, entry)
	}
	return err
}

// passThrough records that r has passed the stages up to last, and has gained outputs.
func (r *run) passThrough(ctx context.Context, last stages.Name, outputs *stages.Payloads, summary string) error {
	entry, err := r.engine.ConcludeThrough(ctx, r.Last(), last, outputs, summary)
	if err == nil {
		r.Run = append(r.Run, entry)
	}
	return err
}

// supersede ends r, unless it has ended or is applying.
func (r *run) supersede(ctx context.Context, why string) error {
	if r.ended() || r.writes() {
		return nil
	}
	return r.conclude(ctx, "", fmt.Errorf("%w: %s", stages.ErrSuperseded, why))
}
