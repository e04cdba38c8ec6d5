package prune_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// withReleases has the HelmReleases hr.p, with the objects x and pvc, and hr.q, with none.
func withReleases(t *testing.T) (c *cluster, p, q *chart) {
	t.Helper()
	first := threeFolders()
	first.add("root", "hr.p", "hr.q")
	c = newCluster(defaultPolicy(), first)
	require.True(t, c.settle())
	return c, c.install("hr.p", "x pvc"), c.install("hr.q", "")
}

func dependsOn(kind, name string) []api.Dependency {
	return []api.Dependency{{Kind: kind, DependencyReference: meta.DependencyReference{Name: name}}}
}

func TestAPruneWithReleasesAround(t *testing.T) {
	rendering := func(c *cluster, q *chart) { q.mark(prune.Rendering, metav1.ConditionUnknown, c.now) }
	rendered := func(c *cluster, q *chart) {
		q.mark(prune.Settled, metav1.ConditionUnknown, c.now)
		q.render = upgradeTo("", "a4").Render
	}
	for name, test := range map[string]struct {
		prepare func(*cluster, *chart)
		// state is that of the dropped object, or "" if it is deleted or left to the release.
		state     api.DeletionState
		toRelease bool
	}{
		"does not wait for a release that is unchanged": {prepare: func(_ *cluster, q *chart) { q.progress = prune.Rendering }},
		"leaves what a release has":                     {prepare: func(_ *cluster, q *chart) { q.deploy("a4") }, toRelease: true},
		"keeps what a release renders":                  {prepare: rendered, state: api.DeletionMoving},
		"keeps what a failed revision has": {state: api.DeletionMoving, prepare: func(_ *cluster, q *chart) {
			q.deploy("a4")
			q.Status.History[0].Status = "failed"
		}},
		"deletes what a release drops too": {prepare: func(c *cluster, q *chart) {
			q.deploy("a4")
			q.mark(prune.Settled, metav1.ConditionUnknown, c.now)
			q.render = upgradeTo("", "other").Render
		}},
		"deletes what a release has in another cluster": {prepare: func(_ *cluster, q *chart) {
			q.deploy("a4")
			q.Spec.KubeConfig = &meta.KubeConfigReference{}
		}},
		"deletes what is in the way of a release that takes nothing over": {prepare: func(c *cluster, q *chart) {
			rendered(c, q)
			q.Spec.Upgrade = &helmv2.Upgrade{DisableTakeOwnership: true}
		}},
		"waits for a release that is rendering": {prepare: rendering, state: api.DeletionWaiting},
		"waits for a release whose new values are not applied": {state: api.DeletionWaiting, prepare: func(c *cluster, q *chart) {
			q.Spec.ValuesFrom = []meta.ValuesReference{{Kind: "ConfigMap", Name: "b1"}}
			c.changes = map[string]prune.Changes{"b": {Pending: []string{"ConfigMap/ns/b1"}}}
		}},
		"does not wait for another change beside a release": {prepare: func(c *cluster, _ *chart) {
			c.changes = map[string]prune.Changes{"root": {Pending: []string{"ConfigMap/ns/r1"}}}
		}},
		"is undecided if the commit breaks a release": {
			prepare: func(c *cluster, q *chart) { q.mark(prune.Stuck, metav1.ConditionFalse, c.now) }, state: api.DeletionUndecided,
		},
		"is undecided if a changed release is rolled back": {state: api.DeletionUndecided, prepare: func(c *cluster, q *chart) {
			q.Status.Rollback = &api.Rollback{}
			c.changes = map[string]prune.Changes{"root": {Written: []string{"HelmRelease/ns/hr.q"}, Revision: "1"}}
		}},
		"is undecided if a changed release lacks a dependency": {state: api.DeletionUndecided, prepare: func(c *cluster, q *chart) {
			rendering(c, q)
			q.Spec.DependsOn = dependsOn("", "absent")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c, _, q := withReleases(t)
			test.prepare(c, q)
			c.commit(func(r revision) { r.remove("a4") })
			require.True(t, c.settle())
			require.Equal(t, test.state, c.states()["a4"])
			require.Equal(t, test.state == "" && !test.toRelease, len(c.deleted) == 1, c.deleted)
			require.Equal(t, test.toRelease, c.objects["a4"] == "hr.q")
		})
	}
}

func TestARollbackOfTheNewOwnerKeepsAMovingObject(t *testing.T) {
	c, _, q := withReleases(t)
	q.mark(prune.Settled, metav1.ConditionUnknown, c.now)
	q.render = upgradeTo("", "a4").Render
	c.commit(func(r revision) { r.remove("a4") })
	require.True(t, c.settle())
	require.Equal(t, api.DeletionMoving, c.states()["a4"])

	q.deploy("")
	q.Status.Rollback = &api.Rollback{}
	require.True(t, c.settle())
	require.Equal(t, api.DeletionUndecided, c.states()["a4"])
	require.Empty(t, c.deleted)
}

func TestAPruneWithAChartInTheSameSource(t *testing.T) {
	edit := []filetree.Change{{Path: "chart/other.yaml"}}
	for name, test := range map[string]struct {
		// writes is a file of the chart that the commit writes.
		writes     string
		unpackaged []filetree.Change
		suspended  bool
		waits      bool
	}{
		"the commit edits the chart, with a new version":      {writes: "other"},
		"the commit edits the chart, with no new version":     {writes: "other", unpackaged: edit, waits: true},
		"the commit edits the chart of a suspended release":   {writes: "other", suspended: true, waits: true},
		"the commit leaves a suspended release's chart alone": {suspended: true},
		"an earlier edit has no new version":                  {unpackaged: edit, waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			c, _, q := withReleases(t)
			q.Spec.Chart = &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{Chart: "./chart"}}
			q.Spec.Suspend = test.suspended
			q.Spec.TargetNamespace = "other"
			q.unpackaged = test.unpackaged
			c.commit(func(r revision) {
				r.remove("a4")
				r.add("chart", strings.Fields(test.writes)...)
			})
			require.True(t, c.settle())
			require.Equal(t, test.waits, c.states()["a4"] == api.DeletionUndecided)

			c.commit(func(revision) {})
			require.True(t, c.settle())
			require.Equal(t, test.waits, len(c.deleted) == 0, "a later commit decides nothing")

			q.Spec.Suspend = false
			q.unpackaged = nil
			require.True(t, c.settle())
			require.Equal(t, []string{"a4"}, c.deleted)
		})
	}
}

func TestFindMoves(t *testing.T) {
	rendering := func(c *cluster, q *chart) { q.mark(prune.Rendering, metav1.ConditionUnknown, c.now) }
	blockedBy := func(kind, name string) func(*cluster, *chart) {
		return func(c *cluster, q *chart) {
			rendering(c, q)
			q.Spec.DependsOn = dependsOn(kind, name)
			c.owners["root"].markReady(metav1.ConditionUnknown)
			c.owners["root"].Spec.Wait = true
			c.owners["a"].markReady(metav1.ConditionUnknown)
		}
	}
	for name, test := range map[string]struct {
		prepare func(*cluster, *chart)
		to      string
		// state is that of the dropped object if it is left in place.
		state api.DeletionState
		waits bool
	}{
		"nobody else is changing":        {prepare: func(*cluster, *chart) {}},
		"a Kustomization is behind":      {prepare: func(c *cluster, _ *chart) { c.commit(func(revision) {}) }, waits: true},
		"another release is rendering":   {prepare: rendering, waits: true},
		"another release has the object": {prepare: func(_ *cluster, q *chart) { q.deploy("x") }, to: "ns/hr.q"},
		"a Kustomization has the object": {to: "ns/b", prepare: func(c *cluster, _ *chart) {
			c.commit(func(r revision) { r.add("b", "x") })
			c.settle()
		}},
		"another release only renders the object": {state: api.DeletionMoving, prepare: func(c *cluster, q *chart) {
			q.mark(prune.Settled, metav1.ConditionUnknown, c.now)
			q.render = upgradeTo("", "x").Render
		}},
		"the parent is about to change this release again": {waits: true, prepare: func(c *cluster, _ *chart) {
			c.changes = map[string]prune.Changes{"root": {Pending: []string{"HelmRelease/ns/hr.p"}}}
		}},
		"an edit to this release's own chart has no new version": {state: api.DeletionUndecided, prepare: func(c *cluster, _ *chart) {
			c.charts[0].Spec.Chart = &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{Chart: "chart"}}
			c.charts[0].unpackaged = []filetree.Change{{Path: "chart/x.yaml"}}
		}},
		"the commit breaks a Kustomization": {state: api.DeletionUndecided, prepare: func(c *cluster, _ *chart) {
			c.commit(func(r revision) { r.setBroken("b", true) })
			c.settle()
		}},
		"a Kustomization was broken before the release's last run": {prepare: func(c *cluster, _ *chart) {
			c.commit(func(r revision) { r.setBroken("b", true) })
			c.settle()
			c.charts[0].admitted = c.next()
			c.commit(func(r revision) { r.add("a", "other") })
			c.settle()
		}},
		"the commit changes a suspended Kustomization": {state: api.DeletionUndecided, prepare: func(c *cluster, _ *chart) {
			c.suspend("b", true)
			c.commit(func(r revision) { r.add("b", "x") })
			c.settle()
		}},
		"the commit leaves a suspended Kustomization alone": {prepare: func(c *cluster, _ *chart) {
			c.suspend("b", true)
			c.commit(func(r revision) { r.add("a", "other") })
			c.settle()
		}},
		"the commit breaks another release": {state: api.DeletionUndecided, prepare: func(c *cluster, q *chart) {
			q.mark(prune.Stuck, metav1.ConditionFalse, c.now)
		}},
		"the former HelmRelease of the same release has the object": {prepare: func(_ *cluster, q *chart) {
			q.deploy("x")
			q.Spec.ReleaseName = "hr.p"
		}},
		"the wait has timed out": {state: api.DeletionUndecided, prepare: func(c *cluster, q *chart) {
			rendering(c, q)
			c.now = c.now.Add(time.Hour)
		}},
		"the other release depends on this one":                {prepare: blockedBy("", "hr.p"), state: api.DeletionUndecided},
		"it depends on a parent that waits for this one":       {prepare: blockedBy(kustomizev1.KustomizationKind, "root"), state: api.DeletionUndecided},
		"it depends on a Kustomization that is about to apply": {prepare: blockedBy(kustomizev1.KustomizationKind, "a"), waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			c, p, q := withReleases(t)
			request := upgradeTo("x y z", "y z")
			request.Self = p.HelmRelease
			request.Run.Started = c.now
			test.prepare(c, q)
			request.Moves = prune.FindMoves(atHead{c}, request, c.now)
			x := idsOf("x")[0]
			require.Equal(t, test.to, request.Moves.ToRelease[x]+request.Moves.ToKustomization[x])
			plan := prune.PlanRelease(request)
			require.Equal(t, test.waits, plan.AwaitsPeers)
			fate, _ := plan.Deletions.Fates().Of("ConfigMap/ns/x")
			require.Equal(t, test.state, fate.State)
			require.Equal(t, test.state != "", slices.Contains(plan.Leftovers, x))
		})
	}
}

// atHead is a snapshot whose source tells its revision.
type atHead struct{ *cluster }

func (c atHead) Source(*api.Kustomization) prune.SourceState {
	return prune.SourceState{Revision: c.headName()}
}

func TestAnUpgradeIsNotHeldForAClaimThatMoves(t *testing.T) {
	request := upgradeTo("a pvc1 pvc2", "a")
	request.Moves.ToRelease = map[string]string{idsOf("pvc1")[0]: "ns/other"}
	require.Equal(t, idsOf("pvc2"), prune.PlanRelease(request).Held)
}
