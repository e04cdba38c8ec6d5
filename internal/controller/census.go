package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// newFor is how long before a run a Kustomization may have been made by the same commit.
const newFor = time.Minute

// progress is how far a Kustomization is from showing what a revision gives it.
type progress int

const (
	settled progress = iota
	// stuck needs a person, or a Kustomization that may be waiting for the one who asks.
	stuck
	// applying has rendered children that the cluster has yet to get.
	applying
	rendering
)

// census is where the Kustomizations stand that a commit could have moved an object to.
type census struct {
	*pass
	all map[client.ObjectKey]*api.Kustomization
	// renders holds the newest render of each of them.
	renders []neighbour
	// progress is that of the least advanced. One that is stuck counts only if awaited.
	progress progress
	// awaited are those that have not settled, and were in order before this change.
	awaited []string
	// before starts the last run that was admitted, if the log has it.
	before store.Entry
	// taken has, for each heir that was asked about, the objects that it has applied.
	taken map[string]idSet
}

type neighbour struct {
	*api.Kustomization
	*outline
}

func (p *pass) takeCensus(ctx context.Context) (*census, error) {
	var list api.KustomizationList
	if err := p.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	c := &census{pass: p, all: make(map[client.ObjectKey]*api.Kustomization, len(list.Items)), taken: map[string]idSet{}}
	switch admitted, err := p.engine.Log.Run(ctx, p.object.Status.AdmittedRun); {
	case err == nil:
		c.before = admitted.First()
	case !errors.Is(err, store.ErrNoRun):
		return nil, err
	}
	for i := range list.Items {
		c.all[client.ObjectKeyFromObject(&list.Items[i])] = &list.Items[i]
	}
	c.all[client.ObjectKeyFromObject(p.object)] = p.object
	for _, k := range c.all {
		if c.concerns(k) {
			if err := c.count(ctx, k); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

func (c *census) concerns(k *api.Kustomization) bool {
	if k.Spec.Suspend && !c.wasAwaited(k) || !k.DeletionTimestamp.IsZero() || !c.scope.selects(k) {
		return false
	}
	if (k.Spec.Member != nil || c.object.Spec.Member != nil) && clusterOf(k) != clusterOf(c.object) {
		return false
	}
	if shareSource(k, c.object) || c.wasAwaited(k) {
		return true
	}
	name, _ := ParentOf(k)
	parent := c.all[name]
	return parent != nil && shareSource(parent, c.object) && c.isNew(k)
}

func (c *census) wasAwaited(k *api.Kustomization) bool {
	saved := c.object.Status.Deletions
	return saved != nil && slices.Contains(saved.WaitsFor, namespacedName(k))
}

func (c *census) isNew(k *api.Kustomization) bool {
	return k.Status.LastAppliedRevision == "" && k.CreationTimestamp.Add(newFor).After(c.run.First().Time)
}

// isPrevious reports whether revision is one from before the change at hand.
func (c *census) isPrevious(revision string) bool {
	return revision != "" && (revision == c.object.Status.LastAppliedRevision || revision == c.before.Revision)
}

func (c *census) count(ctx context.Context, k *api.Kustomization) error {
	if k.Spec.Suspend { // to suspend what is broken settles nothing
		c.note(k, stuck, true)
		return nil
	}
	last, err := c.currentOutline(ctx, k)
	if err != nil {
		return err
	}
	if last != nil {
		c.renders = append(c.renders, neighbour{k, last})
	}
	if c.deleting() {
		return nil // it waits for no one
	}
	news := c.wasAwaited(k) || c.isNew(k) || c.isPrevious(k.Status.LastAppliedRevision)
	if !c.isCurrent(k, last) {
		state, err := c.renderProgress(ctx, k)
		wasSound := last != nil && (c.isPrevious(last.entry.Revision) || c.before.Sequence > 0 && last.entry.Sequence > c.before.Sequence)
		c.note(k, state, news || wasSound)
		return err
	}
	for name, shape := range last.children {
		if child := c.all[name]; clusterOf(k) == "" && (child == nil || shapeOf(child) != shape) {
			state, err := c.childProgress(ctx, k, name)
			if err != nil {
				return err
			}
			if c.note(k, state, news) {
				c.awaited = append(c.awaited, name.String())
			}
		}
	}
	return nil
}

// note ignores one that was stuck before: it would hold up all pruning for as long as it is broken.
func (c *census) note(k *api.Kustomization, state progress, news bool) (awaited bool) {
	if state > stuck && time.Since(c.run.First().Time) > c.object.Spec.GetTimeout() {
		state = stuck
	}
	if state == settled || state == stuck && (!news || c.options.Guard.Off || c.isLeaving(k)) {
		return false
	}
	if c.progress = max(c.progress, state); news && k != c.object {
		c.awaited = append(c.awaited, namespacedName(k))
	}
	return news
}

// isLeaving reports whether k, or one above it, is no longer rendered by its parent.
func (c *census) isLeaving(k *api.Kustomization) bool {
	for range maxAncestors {
		name, _ := ParentOf(k)
		parent := c.all[name]
		if parent == nil || parent == k {
			break
		}
		if parent == c.object && parent.Spec.Prune && !c.rendered.ids[idOf(k)] || isDroppedBy(parent, k) {
			return true
		}
		k = parent
	}
	return false
}

// isCurrent reports whether last is what k makes of the revision at hand.
func (p *pass) isCurrent(k *api.Kustomization, last *outline) bool {
	if last == nil || last.owner.Generation != k.Generation {
		return false
	}
	held := k.Status.Rollback
	return !inStep(k, p.object) || last.entry.Revision == p.sourceRevision || held != nil && held.While == p.sourceRevision
}

// currentOutline spares the log: when a commit takes an object from each of many Kustomizations, each asks about all.
func (c *census) currentOutline(ctx context.Context, k *api.Kustomization) (*outline, error) {
	key := string(k.UID) + k.Status.AdmittedRun
	cached, _ := c.outlines.Get(key)
	if last, _ := cached.(*outline); k != c.object && c.isCurrent(k, last) {
		return last, nil
	}
	last, err := c.outlineOf(ctx, k)
	c.outlines.Add(key, last)
	return last, err
}

// renderProgress says whether k, which has no current render, will get one by itself.
func (p *pass) renderProgress(ctx context.Context, k *api.Kustomization) (progress, error) {
	other, err := p.visit(ctx, k)
	if err != nil {
		return rendering, err
	}
	first := other.run.First()
	tried := other.run.owner.UID == k.UID && other.run.owner.Generation == k.Generation &&
		(!inStep(k, p.object) || first.Revision == p.sourceRevision)
	switch {
	case tried && !other.run.passed(stages.Gate) && (other.run.endedAs(store.Failed) || trigger(first.Reason) == onRetry):
		return stuck, nil
	case readyOf(k.Status.Conditions).Status != metav1.ConditionFalse:
		return rendering, nil
	}
	_, err = other.plan(ctx)
	if blocked, ok := errors.AsType[*obstacle](err); ok {
		if blocked.reason != meta.ProgressingReason {
			return stuck, nil
		}
		err = nil
	}
	return rendering, err
}

// childProgress says whether parent will by itself give the cluster the child that it has rendered.
func (c *census) childProgress(ctx context.Context, parent *api.Kustomization, child client.ObjectKey) (progress, error) {
	other, err := c.visit(ctx, parent)
	switch {
	case err != nil:
		return applying, err
	case other.run.passed(stages.Apply):
		// Either the cache is behind, or the child is meant to differ.
		live := &api.Kustomization{}
		err := c.get(ctx, child, live)
		if cached := c.all[child]; apierrors.IsNotFound(err) || cached != nil && cached.Generation == live.Generation {
			return settled, nil
		}
		return applying, err
	case parent != c.object && (other.run.endedAs(store.Failed) || readyOf(parent.Status.Conditions).Status == metav1.ConditionFalse):
		return stuck, nil
	}
	return applying, nil
}

// visit returns a pass that only looks at another Kustomization.
func (p *pass) visit(ctx context.Context, k *api.Kustomization) (*pass, error) {
	newest, err := p.newestRun(ctx, RunKey(k))
	return &pass{kustomizations: p.kustomizations, object: k.DeepCopy(), run: newest}, err
}
