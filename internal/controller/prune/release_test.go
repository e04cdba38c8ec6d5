package prune_test

import (
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

func idsOf(names string) (ids []string) {
	for name := range strings.FieldsSeq(names) {
		ids = append(ids, cliobject.UnstructuredToObjMetadata(manifest(name)).String())
	}
	return ids
}

// upgradeTo describes an upgrade of a release with the objects before. A name that ends in
// "@hook" or "@crds" is rendered as a hook, or in a crds folder.
func upgradeTo(before, after string) prune.ReleaseRequest {
	request := prune.ReleaseRequest{
		Self:     &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "app"}},
		Forecast: helmspec.Forecast{Upgraded: idsOf(before), OutOf: len(idsOf(before))},
		Run:      prune.Run{ID: "1"},
		Policy:   defaultPolicy(),
	}
	for word := range strings.FieldsSeq(after) {
		name, place, _ := strings.Cut(word, "@")
		object := stages.ChartObject{Unstructured: manifest(name), CRD: place == "crds"}
		object.SetNamespace("") // as most templates leave it
		if place == "hook" {
			object.SetAnnotations(map[string]string{helmspec.HookAnnotation: "pre-install"})
		}
		request.Render = append(request.Render, object)
	}
	return request
}

func namesIn(deletions *api.Deletions, state api.DeletionState) (names []string) {
	for _, group := range deletions.In(state) {
		for _, object := range group.Objects {
			names = append(names, path.Base(object))
		}
	}
	return names
}

func TestPlanRelease(t *testing.T) {
	const ten = "a b c d e f g h i j"
	for name, test := range map[string]struct {
		before, after, held  string
		reinstalls, guardOff bool
	}{
		"an upgrade that drops nothing":            {before: "a pvc", after: "a pvc b"},
		"an ordinary object":                       {before: "a b pvc", after: "a pvc"},
		"a render of nothing":                      {before: "a b", held: "a b"},
		"a render of only hooks":                   {before: "a b", after: "c@hook", held: "a b"},
		"a volume claim":                           {before: "a b pvc", after: "a", held: "pvc"},
		"a claim that becomes a hook":              {before: "a pvc", after: "a pvc@hook", held: "pvc"},
		"an object that moves to the crds folder":  {before: "a pvc", after: "a pvc@crds", held: "pvc"},
		"a HelmRelease of the chart":               {before: "a hr1.x", after: "a", held: "hr1.x"},
		"half of a large release":                  {before: ten, after: "a b c d e"},
		"most of a large release":                  {before: ten, after: "a b c d", held: "e f g h i j"},
		"a reinstall of the same ordinary objects": {before: "a b", after: "a b", reinstalls: true},
		"a reinstall with a claim":                 {before: "a pvc", after: "a pvc", reinstalls: true, held: "pvc"},
		"a reinstall that renames all":             {before: "a b", after: "c d", reinstalls: true, held: "a b"},
		"anything with the guard off":              {before: "a pvc hr1.x", after: "pvc", reinstalls: true, guardOff: true},
	} {
		t.Run(name, func(t *testing.T) {
			request := upgradeTo(test.before, test.after)
			request.Policy.Off = test.guardOff
			if test.reinstalls {
				request.Forecast = helmspec.Forecast{Uninstalled: request.Forecast.Upgraded, OutOf: request.Forecast.OutOf}
			}
			plan := prune.PlanRelease(request)
			deletions := plan.Deletions
			require.ElementsMatch(t, idsOf(test.held), plan.Held)
			require.ElementsMatch(t, strings.Fields(test.held), namesIn(deletions, api.DeletionHeld))
			require.Equal(t, test.held == "", deletions == nil)
		})
	}
}

func TestARollbackOfAReleaseDeletesOnlyWhatLaterRunsCreated(t *testing.T) {
	request := upgradeTo("a created moved", "a")
	request.Run.Rollback = true
	request.Created = map[string]bool{"ConfigMap/" + namespace + "/created": true}
	require.Equal(t, idsOf("moved"), prune.PlanRelease(request).Held)
}

func TestTheCommitThatEndsARollbackHasItsOwnHold(t *testing.T) {
	request := upgradeTo("a pvc", "a")
	request.Run = prune.Run{ID: "1", Rollback: true, Cause: prune.RollbackCause + "0"}
	before := prune.PlanRelease(request).Deletions
	request.Self.Status.Deletions = before
	request.Run = prune.Run{ID: "2", Cause: "a change of the spec"}
	after := prune.PlanRelease(request).Deletions
	require.Equal(t, "a change of the spec", after.Groups[0].Cause)
	require.NotEqual(t, before.Approval, after.Approval)
}

func TestAHookThatHoldsData(t *testing.T) {
	for name, test := range map[string]struct {
		events, policy string
		live, held     bool
	}{
		"runs at each upgrade":     {events: "pre-install,pre-upgrade", live: true, held: true},
		"asks to be deleted first": {events: "post-upgrade", policy: "hook-failed,before-hook-creation", live: true, held: true},
		"runs only at the install": {events: "pre-install", live: true},
		"has another policy":       {events: "pre-upgrade", policy: "hook-failed", live: true},
		"is not in the cluster":    {events: "pre-upgrade"},
	} {
		t.Run(name, func(t *testing.T) {
			request := upgradeTo("a", "a pvc")
			request.Forecast.Upgrade = true
			annotations := map[string]string{helmspec.HookAnnotation: test.events}
			if test.policy != "" {
				annotations[helmspec.HookDeletePolicyAnnotation] = test.policy
			}
			request.Render[1].SetAnnotations(annotations)
			if test.live {
				request.Forecast.Hooks = idsOf("pvc")
			}
			require.Equal(t, test.held, len(prune.PlanRelease(request).Held) == 1)
		})
	}
}

func TestAReleasesApprovalCoversOneChange(t *testing.T) {
	var saved *api.Deletions
	plan := func(run, after, approval string) {
		request := upgradeTo("a pvc1 pvc2", after)
		request.Run.ID = run
		request.Self.Status.Deletions = saved
		request.Self.Annotations = map[string]string{api.ApproveAnnotation: approval}
		saved = prune.PlanRelease(request).Deletions
	}
	plan("1", "a pvc2", "")
	code := saved.Approval
	plan("2", "a pvc2", code)
	require.Equal(t, []string{"pvc1"}, namesIn(saved, api.DeletionDue))

	plan("3", "a pvc2", "")
	require.Empty(t, namesIn(saved, api.DeletionHeld), "a retry needs no new approval")
	plan("4", "a", code)
	require.Equal(t, []string{"pvc2"}, namesIn(saved, api.DeletionHeld))

	plan("5", "a pvc1 pvc2", code)
	require.Nil(t, saved)
	plan("6", "a pvc2", code)
	require.Equal(t, []string{"pvc1"}, namesIn(saved, api.DeletionHeld), "an old code releases nothing")
}

func TestRemovingAHelmRelease(t *testing.T) {
	remove := func(r revision) { r.remove("hr1.pvc") }
	rename := func(to string) func(revision) {
		return func(r revision) {
			remove(r)
			r.add(to, "hr2.pvc")
		}
	}
	held := states{"hr1.pvc": api.DeletionHeld}
	for name, test := range map[string]struct {
		change func(revision)
		// edit changes what the plan sees of each HelmRelease.
		edit       func(*api.HelmRelease)
		leftToFlux bool
		deleted    []string
		states     states
	}{
		"with a claim is held":   {change: remove, states: held},
		"with no data is pruned": {change: func(r revision) { r.remove("hr1.web") }, deleted: []string{"hr1.web", "web"}},
		"that keeps its claim is pruned": {
			change: remove, edit: func(h *api.HelmRelease) { h.Status.Kept = idsOf("pvc") }, deleted: []string{"hr1.pvc", "pvc"},
		},
		"that helm-controller has is held whatever status.kept says": {
			change: remove, edit: func(h *api.HelmRelease) { h.Status.Kept = idsOf("pvc") }, leftToFlux: true, states: held,
		},
		"that is suspended is pruned": {
			change: remove, edit: func(h *api.HelmRelease) { h.Spec.Suspend = true }, deleted: []string{"hr1.pvc", "pvc"},
		},
		"with no inventory is held":                         {change: remove, edit: func(h *api.HelmRelease) { h.Status.Inventory = nil }, states: held},
		"by a rename hands over":                            {change: rename("a"), deleted: []string{"hr1.pvc"}},
		"by a rename into another Kustomization hands over": {change: rename("b"), deleted: []string{"hr1.pvc"}},
		"by a rename is held under helm-controller":         {change: rename("a"), leftToFlux: true, states: held},
	} {
		t.Run(name, func(t *testing.T) {
			first := threeFolders()
			first.add("a", "hr1.pvc", "hr1.web")
			c := newCluster(defaultPolicy(), first)
			c.editRelease = test.edit
			c.leavesHelmToFlux = test.leftToFlux
			require.True(t, c.settle())
			c.commit(test.change)
			require.True(t, c.settle())
			require.ElementsMatch(t, test.deleted, c.deleted)
			require.True(t, maps.Equal(test.states, c.states()), c.states())
		})
	}
}

func TestAHeldHelmReleaseGoesOnceItHasASuccessor(t *testing.T) {
	first := threeFolders()
	first.add("a", "hr1.pvc")
	c := newCluster(defaultPolicy(), first)
	require.True(t, c.settle())
	c.commit(func(r revision) { r.remove("hr1.pvc") })
	require.True(t, c.settle())
	require.Equal(t, states{"hr1.pvc": api.DeletionHeld}, c.states())

	c.commit(func(r revision) { r.add("a", "hr2.pvc") })
	require.True(t, c.settle())
	require.Equal(t, []string{"hr1.pvc"}, c.deleted)
}

func TestRemovingBothHelmReleasesOfAReleaseIsHeld(t *testing.T) {
	first := threeFolders()
	first.add("a", "hr1.pvc")
	first.add("b", "hr2.pvc")
	c := newCluster(defaultPolicy(), first)
	require.True(t, c.settle())
	c.commit(func(r revision) { r.remove("hr1.pvc", "hr2.pvc") })
	require.True(t, c.settle())
	require.Empty(t, c.deleted)
}

// The HelmReleases are moved, renamed and removed, and nobody approves the loss of a claim.
func TestNoHistoryUninstallsAReleaseWithAClaim(t *testing.T) {
	handedOver := 0
	count := playHistories(t, 3, func(h *history) string {
		h.head().add("root", "hr.pvc1")
		h.head().add("a", "hr.pvc2", "hr.pvc3")
		h.head().add("b", "hr.pvc4", "hr.web")
		h.permanent = []string{"r1", "pvc1", "pvc2", "pvc3", "pvc4"}
		problem := h.play()
		if slices.ContainsFunc(h.deleted, func(name string) bool { return strings.Contains(name, ".pvc") }) {
			handedOver++
		}
		return problem
	})
	require.Greater(t, handedOver, count/4, "a plan that holds every rename would pass")
}
