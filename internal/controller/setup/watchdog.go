package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// workerGrace is above the lease after which a dead worker's job goes to another.
const workerGrace = 15 * time.Second

// watchdog fails the runs that wait for a plug-in's stage which has no worker.
// A worker ends each job within the plug-in's timeout, so a long queue keeps
// moving. Only a stage that records nothing for any run counts as having no worker.
type watchdog struct {
	env *controller.Env

	mutex   sync.Mutex
	waiting map[bus.Key]waitingRun
	// served is when a worker last recorded an outcome of each stage, by this process's clock.
	served map[string]time.Time
}

type waitingRun struct {
	head  store.Entry
	since time.Time
}

func newWatchdog(env *controller.Env) *watchdog {
	return &watchdog{env: env, waiting: map[bus.Key]waitingRun{}, served: map[string]time.Time{}}
}

// Start implements [manager.Runnable].
func (w *watchdog) Start(ctx context.Context) error {
	stop, err := w.env.Engine.Log.Follow(ctx, bus.Key{}, func(entry store.Entry, err error) {
		if err == nil { // the controllers report an event that cannot be read
			w.note(entry)
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	caughtUp := false
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if !caughtUp {
			caughtUp = w.catchUp(ctx) == nil
		}
		for _, run := range w.overdue() {
			w.fail(ctx, run)
		}
	}
}

// catchUp finds the runs that were waiting before this process became the leader.
func (w *watchdog) catchUp(ctx context.Context) error {
	for _, kind := range w.env.Options.Scope.ApplierKinds() {
		objects, err := w.env.ListCached(ctx, controller.NewApplierList(kind))
		if err != nil {
			return err
		}
		for _, object := range objects {
			head, err := w.env.Engine.Log.Head(ctx, w.env.RunKeyOf(ctx, controller.ApplierOf(object).Ref))
			if err != nil {
				return err
			}
			w.note(head)
		}
	}
	return nil
}

func (w *watchdog) note(entry store.Entry) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if byWorker := entry.Attempt > 0; byWorker {
		w.served[entry.Stage] = time.Now()
	}
	if entry.Sequence <= w.waiting[entry.Object].head.Sequence {
		return
	}
	delete(w.waiting, entry.Object)
	if slices.Contains(w.env.Options.Plugins.Names(), stages.Name(entry.Next)) {
		w.waiting[entry.Object] = waitingRun{head: entry, since: time.Now()}
	}
}

type overdueRun struct {
	head store.Entry
	// limit is how long it was allowed to wait.
	limit time.Duration
}

func (w *watchdog) overdue() (found []overdueRun) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, plugin := range w.env.Options.Plugins {
		limit := plugin.Timeout + workerGrace
		for _, run := range w.waiting {
			if run.head.Next == string(plugin.Name) && min(time.Since(run.since), time.Since(w.served[run.head.Next])) > limit {
				found = append(found, overdueRun{head: run.head, limit: limit})
			}
		}
	}
	return found
}

func (w *watchdog) fail(ctx context.Context, run overdueRun) {
	cause := fmt.Errorf("plug-in %s failed: no worker has served it for %s; one sluice serve needs it in --stages, with the same --plugins", run.head.Next, run.limit)
	_, err := w.env.Engine.Conclude(ctx, run.head, "", stages.Fail(stages.PluginFailedReason, cause))
	if err != nil && !errors.Is(err, bus.ErrConflict) {
		if ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "cannot fail a run whose plug-in has no worker", "run", run.head.Run)
		}
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.waiting[run.head.Object].head.Sequence == run.head.Sequence {
		delete(w.waiting, run.head.Object)
	}
}
