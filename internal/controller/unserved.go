package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// workerGrace is above the lease after which a dead worker's job goes to another.
const workerGrace = 15 * time.Second

// unserved fails the runs that wait for a plug-in's stage which has no worker.
// A worker ends each job within the plug-in's timeout, so a long queue keeps
// moving, and only a stage that records nothing for any run counts as unserved.
type unserved struct {
	engine  *engine.Engine
	cluster client.Reader
	plugins stages.Plugins
	helm    bool

	mu      sync.Mutex
	waiting map[bus.Key]waitingRun
	// served is when a worker last recorded an outcome of each stage, by this process' clock.
	served map[string]time.Time
}

type waitingRun struct {
	head  store.Entry
	since time.Time
}

// FailUnserved has mgr's leader fail the runs that wait for one of plugins in vain.
func FailUnserved(mgr manager.Manager, runs *engine.Engine, plugins stages.Plugins, scope Scope) error {
	if len(plugins) == 0 {
		return nil
	}
	return mgr.Add(&unserved{engine: runs, cluster: mgr.GetClient(), plugins: plugins, helm: scope.Helm, waiting: map[bus.Key]waitingRun{}, served: map[string]time.Time{}})
}

// Start implements [manager.Runnable].
func (u *unserved) Start(ctx context.Context) error {
	stop, err := u.engine.Log.Follow(ctx, bus.Key{}, func(entry store.Entry, err error) {
		if err == nil { // the controllers report one that cannot be read
			u.note(entry)
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for caughtUp := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if !caughtUp {
			caughtUp = u.catchUp(ctx) == nil
		}
		for head, cause := range u.overdue() {
			if _, err := u.engine.Conclude(ctx, *head, "", cause); err == nil || errors.Is(err, bus.ErrConflict) {
				u.forget(*head)
			} else if ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "cannot fail a run whose plug-in has no worker", "run", head.Run)
			}
		}
	}
}

// catchUp finds the runs that waited before this process led.
func (u *unserved) catchUp(ctx context.Context) error {
	var list api.KustomizationList
	if err := u.cluster.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	var releases api.HelmReleaseList
	if u.helm {
		if err := u.cluster.List(ctx, &releases, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
	}
	var keys []bus.Key
	for i := range list.Items {
		keys = append(keys, RunKey(&list.Items[i]))
	}
	for i := range releases.Items {
		keys = append(keys, releaseKey(client.ObjectKeyFromObject(&releases.Items[i])))
	}
	for _, key := range keys {
		head, err := u.engine.Log.Head(ctx, key)
		if err != nil {
			return err
		}
		u.note(head)
	}
	return nil
}

func (u *unserved) note(entry store.Entry) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if entry.Attempt > 0 { // a worker wrote it
		u.served[entry.Stage] = time.Now()
	}
	if entry.Sequence <= u.waiting[entry.Object].head.Sequence {
		return
	}
	if delete(u.waiting, entry.Object); slices.Contains(u.plugins.Names(), stages.Name(entry.Next)) {
		u.waiting[entry.Object] = waitingRun{entry, time.Now()}
	}
}

func (u *unserved) forget(head store.Entry) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.waiting[head.Object].head.Sequence == head.Sequence {
		delete(u.waiting, head.Object)
	}
}

// overdue returns the runs to fail, and why.
func (u *unserved) overdue() map[*store.Entry]error {
	u.mu.Lock()
	defer u.mu.Unlock()
	found := map[*store.Entry]error{}
	for _, plugin := range u.plugins {
		patience := plugin.Timeout + workerGrace
		for _, run := range u.waiting {
			if run.head.Next == string(plugin.Name) && min(time.Since(run.since), time.Since(u.served[run.head.Next])) > patience {
				found[&run.head] = stages.Fail(stages.PluginFailedReason, fmt.Errorf(
					"plug-in %s failed: no worker has served it for %s; one sluice serve needs it in --stages, with the same --plugins", plugin.Name, patience))
			}
		}
	}
	return found
}
