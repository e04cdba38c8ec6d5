package prune_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// rollback is what the model needs to roll a Kustomization back. It is in force while status.rollback is set.
type rollback struct {
	// targets are the runs that have applied.
	targets []prune.RunStart
	created []creation
	to      prune.RunStart
}

// creation says which run created an object.
type creation struct {
	name string
	run  uint64
}

func (c *cluster) CreatedSinceRollbackTarget(id prune.ID) bool {
	held := c.planning.rollback
	return slices.ContainsFunc(held.created, func(made creation) bool { return made.name == id.Name && made.run >= held.to.Sequence })
}

// digestOf stands for the digest of a render.
func digestOf(objects kubeobj.Objects) string {
	return strings.Join(kubeobj.InventoryNames(objects.Inventory()), " ")
}

func (c *cluster) rollBack(name string, to prune.RunStart) {
	o := c.owners[name]
	o.rollback.to = to
	rejected, _ := c.revisionNamed(o.run.Tree).render(o.Spec.Path)
	if o.Status.Rollback == nil {
		o.Status.Rollback = &api.Rollback{Rejected: digestOf(rejected), While: o.run.Tree}
	}
}

// recheckRollback ends a rollback or confirms it for the newest revision, and reports whether it did either.
func (c *cluster) recheckRollback(o *owner) bool {
	held := o.Status.Rollback
	if held == nil || held.While == c.headName() || o.Spec.Suspend || c.head()[o.Spec.Path].broken {
		return false
	}
	held.While = c.headName()
	if objects, _ := c.head().render(o.Spec.Path); digestOf(objects) != held.Rejected {
		o.Status.Rollback = nil
	}
	return true
}

// wantedTree returns the revision that a run would apply now.
func (c *cluster) wantedTree(o *owner) (tree string, rollsBack bool) {
	if held := o.Status.Rollback; held != nil && held.While == c.headName() && o.DeletionTimestamp == nil {
		return o.rollback.to.Tree, true
	}
	return c.headName(), false
}

func (h *history) toggleRollback(name string) {
	o := h.owners[name]
	switch {
	case o.Status.Rollback != nil:
		h.tell("release %s", name)
		o.Status.Rollback = nil
	case len(o.rollback.targets) > 0 && !o.run.rollsBack && !h.revisionNamed(o.run.Tree)[o.Spec.Path].broken:
		to := pick(h.dice, o.rollback.targets)
		h.tell("roll %s back to revision %s", name, to.Tree)
		h.rollBack(name, to)
	}
}

func TestNoHistoryWithRollbacksDeletesAPermanentObject(t *testing.T) {
	rollbacks := 0
	count := playHistories(t, 3, func(h *history) string {
		h.rollbacks = true
		problem := h.play()
		rollbacks += strings.Count(strings.Join(h.story, "\n"), " back to revision ")
		return problem
	})
	require.Greater(t, rollbacks, count)
}
