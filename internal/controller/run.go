package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Run is a recorded run. An object that has none gets an ended run with no owner,
// which is due like that of an earlier object of the same name.
type Run struct {
	Events store.Run
	Owner  stages.Owner

	engine *engine.Engine
}

// KeyOf names the runs of an object in the log. For a Kustomization, use [RunKey].
func KeyOf(ref Ref) bus.Key {
	return bus.Key{Cluster: store.LocalCluster, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

// RunKey files a member's runs under its cluster. That name includes the namespace, since each has its own clusters.
func RunKey(k *api.Kustomization) bus.Key {
	key := KeyOf(NewRef(kustomizev1.KustomizationKind, k.Namespace, k.Name))
	if member := k.Spec.Member; member != nil {
		key.Cluster = k.Namespace + "/" + member.Cluster
	}
	return key
}

// RunKeyOf finds the key of a Kustomization or a HelmRelease. For a Kustomization that the cache lacks, it matches any cluster.
func (e *Env) RunKeyOf(ctx context.Context, ref Ref) bus.Key {
	if ref.Kind != kustomizev1.KustomizationKind {
		return KeyOf(ref)
	}
	k := &api.Kustomization{}
	if e.Client.Get(ctx, ref.ObjectKey, k, client.UnsafeDisableDeepCopy) != nil {
		return bus.Key{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
	}
	return RunKey(k)
}

// OwnerOf returns what a run that started now would record of the object.
func OwnerOf(object client.Object) stages.Owner {
	return stages.Owner{
		UID:         object.GetUID(),
		Generation:  object.GetGeneration(),
		RequestedAt: object.GetAnnotations()[meta.ReconcileRequestAnnotation],
		Deleting:    IsDeleted(object),
	}
}

// NewestRun reads an object's newest run.
func (e *Env) NewestRun(ctx context.Context, key bus.Key) (*Run, error) {
	head, err := e.Engine.Log.Head(ctx, key)
	if err != nil {
		return nil, err
	}
	return e.runUpTo(ctx, head)
}

// RecentRun is [Env.NewestRun], but may lack what another process has just appended. It suits
// the object that is being reconciled, for which [Env.WatchRuns] then starts another reconcile.
func (e *Env) RecentRun(ctx context.Context, key bus.Key) (*Run, error) {
	head, err := e.Engine.Log.RecentHead(ctx, key)
	if err != nil {
		return nil, err
	}
	return e.runUpTo(ctx, head)
}

func (e *Env) runUpTo(ctx context.Context, head store.Entry) (*Run, error) {
	if head.Sequence == 0 {
		return e.RunOf(store.Entry{Event: store.Event{Next: store.End}}), nil
	}
	events, err := e.Engine.Log.RunOf(ctx, head)
	if err != nil {
		return nil, err
	}
	run := e.RunOf(events...)
	run.Owner, _, err = Payload(ctx, run, stages.OwnerSlot)
	return run, err
}

// NewestRunWhere returns an object's newest run that passes test, or nil.
func (e *Env) NewestRunWhere(ctx context.Context, key bus.Key, test func(*Run) (bool, error)) (*Run, error) {
	tested := 0
	for limit := 16; ; limit *= 8 {
		runs, err := e.Engine.Log.Runs(ctx, key, limit)
		if err != nil {
			return nil, err
		}
		for _, events := range slices.Backward(runs[:max(len(runs)-tested, 0)]) {
			run := e.RunOf(events...)
			passed, err := test(run)
			if err != nil {
				return nil, err
			}
			if passed {
				return run, nil
			}
		}
		if len(runs) < limit {
			return nil, nil
		}
		tested = limit
	}
}

// RunOf wraps one or more events of a run. It leaves the owner unset.
func (e *Env) RunOf(events ...store.Entry) *Run { return &Run{Events: events, engine: e.Engine} }

// Payload reads a slot of a run. A value that is lost counts as none, so that damage
// to an old run cannot keep a new one from starting.
func Payload[T any](ctx context.Context, run *Run, slot stages.Slot[T]) (value T, found bool, err error) {
	value, err = slot.Get(ctx, run.Payloads())
	if errors.Is(err, stages.ErrEmptySlot) || store.Lost(err) {
		return value, false, nil
	}
	return value, err == nil, err
}

// First returns the event that started the run.
func (r *Run) First() store.Entry { return r.Events.First() }

// Last returns the run's newest event.
func (r *Run) Last() store.Entry { return r.Events.Last() }

// ID is empty for an object that has no run.
func (r *Run) ID() string { return r.First().Run }

// Trigger says why the run started.
func (r *Run) Trigger() decision.Trigger { return decision.Trigger(r.First().Reason) }

// Inputs returns the payloads that the run started with.
func (r *Run) Inputs() *stages.Payloads { return r.engine.Payloads(r.First()) }

// Payloads returns the run's payloads so far.
func (r *Run) Payloads() *stages.Payloads { return r.engine.Payloads(r.Last()) }

// Ended reports whether the run has had its last event.
func (r *Run) Ended() bool { return r.Last().Ended() }

// Succeeded reports whether the run has passed all its stages.
func (r *Run) Succeeded() bool { return r.Ended() && r.Last().Outcome == store.Succeeded }

// Failed reports whether a stage has failed.
func (r *Run) Failed() bool { return r.Ended() && r.Last().Outcome == store.Failed }

// Finished reports whether the run has succeeded or failed. A superseded run has ended, but not finished.
func (r *Run) Finished() bool { return r.Succeeded() || r.Failed() }

// WaitsFor reports whether stage is next.
func (r *Run) WaitsFor(stage stages.Name) bool { return r.Last().Next == string(stage) }

// Passed goes by the route, since one event may stand for several stages.
func (r *Run) Passed(stage stages.Name) bool { return r.Last().Passed(string(stage)) }

// Includes reports whether the run's route has the stage.
func (r *Run) Includes(stage stages.Name) bool {
	return slices.Contains(r.First().Route, string(stage))
}

// IsRollback reports whether the run applies the render of an earlier run, in place of the source's.
func (r *Run) IsRollback() bool { return stages.RollbackSlot.IsSet(r.Inputs()) }

// IsRollbackTo reports whether the run is a rollback to the run id.
func (r *Run) IsRollbackTo(id string) bool { return r.IsRollback() && r.First().Reuses == id }

// Took is the time from the run's first event to its newest.
func (r *Run) Took() time.Duration { return r.Last().Time.Sub(r.First().Time) }

// Phase says how far the run has got.
func (r *Run) Phase() decision.Phase {
	switch {
	case r.Ended():
		return decision.Ended
	case r.WaitsFor(stages.Gate):
		return decision.AtGate
	case r.WaitsFor(stages.Apply), r.WaitsFor(stages.LiveWrite):
		return decision.Writing
	case r.Passed(stages.Gate):
		return decision.Checking
	}
	return decision.Rendering
}

// Render returns the event that brought the run's render to the gate, if it got there.
func (r *Run) Render() (store.Entry, bool) {
	i := slices.IndexFunc(r.Events, func(entry store.Entry) bool { return entry.Next == string(stages.Gate) })
	if i < 0 {
		return store.Entry{}, false
	}
	return r.Events[i], true
}

// Repeated reports whether the run repeated the one before it, and ended as that one did.
// If it also changed nothing, it is quiet: retention may drop it without breaking the chain.
func (r *Run) Repeated() bool {
	if r.Failed() {
		return r.Trigger() == decision.Retry
	}
	return r.Succeeded() && r.Trigger() == decision.Interval
}

// Change says how a run that started now, for owner and with inputs, would differ from this one.
func (r *Run) Change(owner stages.Owner, inputs *stages.Payloads) decision.Trigger {
	return decision.Change(decision.RunInputs{Owner: r.Owner, Payloads: r.Inputs()}, decision.RunInputs{Owner: owner, Payloads: inputs})
}

// Redact masks the run's secrets in text. A variable may stand in an object's name.
func (r *Run) Redact(ctx context.Context, text string) string {
	secrets, err := stages.ReadSecrets(ctx, r.Payloads())
	if err != nil {
		return "the details are withheld, since the run's secrets cannot be read to mask them"
	}
	return secrets.Redact(text)
}
