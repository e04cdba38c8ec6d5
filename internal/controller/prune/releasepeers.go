package prune

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// releaseState is where the HelmReleases stand. They are named as HelmRelease/namespace/name.
type releaseState struct {
	all map[string]*api.HelmRelease
	// listing has the names of those whose inventory has an id, in order.
	listing map[string][]string
	// renders has the newest render of each that may differ from its inventory.
	renders map[string]idSet
}

// IsRelease reports whether a name in [api.Deletions] is that of a HelmRelease, and not of a Kustomization.
func IsRelease(name string) bool {
	return strings.HasPrefix(name, helmv2.HelmReleaseKind+"/") && strings.Count(name, "/") == 2
}

func releaseName(release *api.HelmRelease) string {
	return kubeobj.ObjectName(helmv2.HelmReleaseKind, release.Namespace, release.Name)
}

// ReleaseKey parses a name for which [IsRelease] is true.
func ReleaseKey(name string) types.NamespacedName {
	namespace, name, _ := strings.Cut(strings.TrimPrefix(name, helmv2.HelmReleaseKind+"/"), "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func clusterOfRelease(release *api.HelmRelease) target.ClusterRef {
	return target.ClusterOf(release.Namespace, release.Spec.KubeConfig)
}

// surveyReleases finds what the HelmReleases have or render, and awaits those that the change at hand has yet to get rendered.
func (p planner) surveyReleases(state *peerState, previous RunStart, change sourceChange) {
	releases := &state.releases
	*releases = releaseState{all: map[string]*api.HelmRelease{}, listing: map[string][]string{}, renders: map[string]idSet{}}
	for _, release := range p.snapshot.HelmReleases() {
		releases.all[releaseName(release)] = release
	}
	var changed map[string]bool
	if !isDeleted(p.Self) {
		changed = p.awaitParents(state, previous, change)
		for _, group := range p.Self.Status.Deletions.In(api.DeletionMoving) {
			if IsRelease(group.To) {
				changed[group.To] = true // a rollback may since have taken the object out of its render
			}
		}
	}
	for name := range changed {
		if live := p.snapshot.HelmRelease(ReleaseKey(name)); live != nil {
			releases.all[name] = live
		}
	}
	for _, name := range slices.Sorted(maps.Keys(releases.all)) {
		release := releases.all[name]
		if !release.DeletionTimestamp.IsZero() {
			continue
		}
		if p.isOwnRelease(name) { // its next chart may have the object again
			p.awaitPackage(state, p.chartInSource(release))
			continue
		}
		if inventory := release.Status.Inventory; inventory != nil {
			for _, entry := range inventory.Entries {
				releases.listing[entry.ID] = append(releases.listing[entry.ID], name)
			}
		}
		concerned := p.awaitIfConcerned(state, release, changed[name], change)
		// The render is read after the progress, so that a release which has settled shows its new render.
		if concerned || !isReady(release.Generation, release.Status.Conditions) {
			if objects := p.snapshot.ReleaseRender(release); objects != nil {
				releases.renders[name] = manifestOf(release, objects, true)
			}
		}
	}
}

func (p planner) isOwnRelease(name string) bool {
	return p.release != nil && name == releaseName(p.release)
}

// holdsUpgrade reports whether a HelmRelease waits at the gate for this plan.
func (p planner) holdsUpgrade() bool { return p.release != nil && !p.Run.Applied }

// awaitParents awaits each HelmRelease whose spec, values or chart a peer has yet to apply.
// It returns those for which a peer has applied one of these at the revision at hand, or since the previous run.
func (p planner) awaitParents(state *peerState, previous RunStart, change sourceChange) (changed map[string]bool) {
	readers := p.readersByInput(state.releases)
	affectedBy := func(objects []string) (names []string) {
		for _, object := range objects {
			names = append(names, readers[object]...)
			if IsRelease(object) && state.releases.all[object] == nil {
				names = append(names, object)
			}
		}
		return names
	}
	changed = map[string]bool{}
	for _, parent := range state.rendered {
		k := parent.object
		if !clusterOf(k).IsLocal() || !parent.render.feeds(readers) {
			continue
		}
		changes := p.snapshot.Changes(k)
		var written []string
		if changes.Revision == p.SourceRevision || !p.sharesRevisions(k) {
			written = changes.Written
		}
		if previous.Sequence > 0 && state.releases.anyLags() { // a release that has caught up shows what it has
			written = slices.Concat(written, p.snapshot.WrittenSince(k, previous.Sequence))
		}
		for _, name := range affectedBy(written) {
			changed[name] = true
		}
		for _, name := range affectedBy(changes.Pending) {
			wasStuck := k.Spec.Suspend || p.wasFailing(k.Generation, k.Status.Conditions)
			if p.isOwnRelease(name) { // its next spec may have the object again
				name = keyOf(k).String()
			}
			if k == p.Self || !wasStuck || p.wasAwaitedAs(name) || change.touches(k) {
				p.awaitRelease(state, name, p.applyProgress(state, k))
			}
		}
	}
	return changed
}

// anyLags reports whether a HelmRelease is suspended or not Ready.
func (s releaseState) anyLags() bool {
	for _, release := range s.all {
		if release.Spec.Suspend || !isReady(release.Generation, release.Status.Conditions) {
			return true
		}
	}
	return false
}

// readersByInput maps the name of each object that decides a render to the HelmReleases of this cluster that read it.
func (p planner) readersByInput(releases releaseState) map[string][]string {
	readers := map[string][]string{}
	for name, release := range releases.all {
		if !p.sharesCluster(release) {
			continue
		}
		inputs := []string{name}
		for _, from := range release.Spec.ValuesFrom {
			inputs = append(inputs, kubeobj.ObjectName(from.Kind, release.Namespace, from.Name))
		}
		if ref := release.Spec.ChartRef; ref != nil {
			inputs = append(inputs, kubeobj.ObjectName(ref.Kind, cmp.Or(ref.Namespace, release.Namespace), ref.Name))
		}
		for _, input := range inputs {
			readers[input] = append(readers[input], name)
		}
	}
	return readers
}

// feeds reports whether the render has a HelmRelease, or an input of one.
func (r *Render) feeds(readers map[string][]string) bool {
	for id := range r.objects {
		isInput := len(readers) > 0 && readers[nameOf(id)] != nil
		if isInput || id.GroupKind == helmReleaseKind() {
			return true
		}
	}
	return false
}

func (p planner) sharesCluster(release *api.HelmRelease) bool {
	return clusterOfRelease(release) == clusterOf(p.Self)
}

// applyProgress says whether k will by itself apply what it has rendered.
func (p planner) applyProgress(state *peerState, k *api.Kustomization) Progress {
	if k == p.Self {
		return Applying
	}
	if k.Spec.Suspend || p.snapshot.NewestRun(k).Failed || p.isHeldUp(state, dependenciesOf(kustomizev1.KustomizationKind, k.Namespace, k.Spec.DependsOn)) {
		return Stuck
	}
	return Applying
}

// awaitIfConcerned reports whether the change at hand may give the release other objects, and then waits for it to show which.
func (p planner) awaitIfConcerned(state *peerState, release *api.HelmRelease, changed bool, change sourceChange) bool {
	if isDeleted(p.Self) || !p.sharesCluster(release) {
		return false
	}
	chart := p.chartInSource(release)
	if chart != nil && change.editsChart(release, chart) {
		changed = true
	}
	changed = changed || p.mayHaveGainedEarlier(state, release, chart)
	concerned := p.concerns(state, release, changed, chart != nil)
	if concerned {
		p.awaitRelease(state, releaseName(release), p.releaseProgress(state, release, changed))
	}
	if chart != nil && p.stays(state, release) && p.awaitPackage(state, chart) {
		p.awaitRelease(state, releaseName(release), Stuck)
	}
	return concerned
}

func (p planner) concerns(state *peerState, release *api.HelmRelease, changed, chartMayChange bool) bool {
	if changed || p.wasAwaitedAs(releaseName(release)) {
		return p.stays(state, release)
	}
	if release.Spec.Suspend || p.wasFailing(release.Generation, release.Status.Conditions) {
		return false
	}
	if !p.snapshot.Reconciles(release) { // it could be awaited only until it is Ready, which it may never be
		return false
	}
	// A parent that has run again since no longer tells what it changed, but the release's status does.
	inProgress := p.hasParentInSource(state, release) && !isReady(release.Generation, release.Status.Conditions)
	mayChange := inProgress || chartMayChange
	return mayChange && p.stays(state, release)
}

func (p planner) hasParentInSource(state *peerState, release *api.HelmRelease) bool {
	name, _ := kubeobj.ParentOf(release)
	parent := state.all[name]
	return parent != nil && p.sharesUpstream(parent)
}

// stays is false for a HelmRelease that its parent no longer renders, or that goes with its parent.
func (p planner) stays(state *peerState, release *api.HelmRelease) bool {
	id := ID{GroupKind: helmReleaseKind(), Namespace: release.Namespace, Name: release.Name}
	name, _ := kubeobj.ParentOf(release)
	switch parent := state.all[name]; {
	case parent == nil:
		return true
	case parent == p.Self:
		return p.Render.objects[id]
	case isDeleted(parent) || p.isLeaving(parent, state):
		return false
	default:
		render := p.renderOf(parent)
		return render == nil || render.objects[id]
	}
}

// releaseProgress says whether a release will by itself render what the change at hand gives it.
func (p planner) releaseProgress(state *peerState, release *api.HelmRelease, changed bool) Progress {
	mayGain := changed || p.wasAwaitedAs(releaseName(release))
	if release.Spec.Suspend {
		if mayGain && !state.releases.isSuccessor(release) {
			return Stuck
		}
		return Settled
	}
	progress := p.snapshot.ReleaseProgress(release)
	// The earlier run of a busy release may be waiting for objects that need this upgrade.
	mayWaitForUs := progress == Applying && p.holdsUpgrade()
	blocked := progress.IsUnderWay() && p.isHeldUp(state, dependenciesOf(helmv2.HelmReleaseKind, release.Namespace, release.Spec.DependsOn))
	withholds := progress == Settled && mayGain && release.Status.Rollback != nil
	if mayWaitForUs || blocked || withholds {
		return Stuck
	}
	return progress
}

// isSuccessor reports whether a HelmRelease asks for the release that another has installed.
func (s releaseState) isSuccessor(release *api.HelmRelease) bool {
	for _, other := range s.all {
		if installed, _ := helmspec.InstalledIdentity(other); other != release && installed == helmspec.DesiredIdentity(release) {
			return true
		}
	}
	return false
}

// awaitRelease never holds a Kustomization at the gate, since the release may need what that one is about to apply.
func (p planner) awaitRelease(state *peerState, name string, progress Progress) {
	if progress.IsUnderWay() && p.timedOut() {
		progress = Stuck
	}
	ignored := progress == Stuck && p.Policy.Off
	if progress != Settled && !ignored {
		state.progress = max(state.progress, min(progress, Applying))
		state.awaited[name] = true
	}
}

// wasFailing reports whether an object has been failing since before the run.
func (p planner) wasFailing(generation int64, conditions []metav1.Condition) bool {
	ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition)
	failing := ready != nil && ready.Status == metav1.ConditionFalse && ready.ObservedGeneration == generation
	return failing && ready.LastTransitionTime.Time.Before(p.Run.Started.Truncate(time.Second)) // as the API server's times are
}

func isReady(generation int64, conditions []metav1.Condition) bool {
	ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition)
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == generation
}
