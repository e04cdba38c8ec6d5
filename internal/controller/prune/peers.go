package prune

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const (
	// newFor is how long before a run a Kustomization may have been made by the same commit.
	newFor = time.Minute
	// maxAncestors ends a walk up owner labels that form a loop.
	maxAncestors = 32
)

// Progress is how far a Kustomization is from showing what a revision gives it.
type Progress int

// The levels of progress, from the nearest to the farthest.
const (
	Settled Progress = iota
	// Stuck needs a person, or may itself be waiting for the run being planned.
	Stuck
	// Applying has rendered what the cluster has yet to get.
	Applying
	Rendering
)

// IsUnderWay reports whether the Kustomization will settle by itself.
func (p Progress) IsUnderWay() bool { return p == Applying || p == Rendering }

// peerState is where the Kustomizations stand that a commit could have moved an object to.
type peerState struct {
	all map[types.NamespacedName]*api.Kustomization
	// rendered has the peers that have a render.
	rendered []peer
	releases releaseState
	// progress is that of the slowest. A stuck peer counts only if it is awaited.
	progress Progress
	// awaited names the peers that have not settled, and that this change may concern.
	awaited map[string]bool
	// toFetch has the sources that are not at the same revision, though they have one upstream.
	toFetch []SourceState
	// leaving names the stuck peers that would be awaited if they were not about to be pruned.
	leaving []string
}

// waitsFor returns the names that the status must remember. Until the other peers have settled,
// one of them may yet adopt a peer that seems to be leaving.
func (s *peerState) waitsFor() []string {
	names := slices.Collect(maps.Keys(s.awaited))
	if s.progress != Settled {
		names = append(names, s.leaving...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

type peer struct {
	object *api.Kustomization
	// render is nil if the log has none.
	render *Render
}

func (p planner) surveyPeers(stale []*staleObject) *peerState {
	state := &peerState{all: map[types.NamespacedName]*api.Kustomization{}, awaited: map[string]bool{}}
	for _, k := range p.snapshot.Kustomizations() {
		state.all[keyOf(k)] = k
	}
	state.all[keyOf(p.Self)] = p.Self
	var peers []peer
	for _, k := range state.all {
		if p.isPeer(k, state.all) {
			peers = append(peers, peer{object: k, render: p.renderOf(k)})
		}
	}
	state.rendered = slices.DeleteFunc(slices.Clone(peers), func(other peer) bool { return other.render == nil })
	var previous RunStart
	if p.release == nil {
		previous = p.snapshot.Admitted(p.Self)
	} else {
		p.Render, previous = p.borrowTrees(state.rendered)
	}
	change := p.newSourceChange(previous, stale, state.rendered)
	p.surveyReleases(state, previous, change)
	if isDeleted(p.Self) {
		return state // it waits for no one
	}
	for _, other := range peers {
		p.awaitPeer(state, other, previous, change)
	}
	return state
}

// isPeer reports whether the change at hand can reach k.
func (p planner) isPeer(k *api.Kustomization, all map[types.NamespacedName]*api.Kustomization) bool {
	isStandIn := k == p.Self && p.release != nil
	if isStandIn || isDeleted(k) || !p.snapshot.InScope(k) {
		return false
	}
	hasMember := k.Spec.Member != nil || p.Self.Spec.Member != nil
	if hasMember && clusterOf(k) != clusterOf(p.Self) {
		return false
	}
	if p.sharesUpstream(k) || p.wasAwaited(k) {
		return true
	}
	parentName, _ := kubeobj.ParentOf(k)
	parent := all[parentName]
	return !k.Spec.Suspend && parent != nil && p.sharesUpstream(parent) && p.isNew(k)
}

func (p planner) wasAwaited(k *api.Kustomization) bool { return p.wasAwaitedAs(keyOf(k).String()) }

func (p planner) wasAwaitedAs(name string) bool {
	saved := p.Self.Status.Deletions
	return saved != nil && slices.Contains(saved.WaitsFor, name)
}

func (p planner) isNew(k *api.Kustomization) bool {
	return k.Status.LastAppliedRevision == "" && k.CreationTimestamp.Add(newFor).After(p.Run.Started)
}

// renderOf spares the log where it can: when a commit takes an object from each of many Kustomizations, each asks about all.
func (p planner) renderOf(k *api.Kustomization) *Render {
	if cached := p.snapshot.CachedRender(k); k != p.Self && p.isCurrent(k, cached) {
		return cached
	}
	return p.snapshot.LastRender(k)
}

// isCurrent reports whether render is what k makes of the revision at hand.
func (p planner) isCurrent(k *api.Kustomization, render *Render) bool {
	if render == nil || render.Generation != k.Generation {
		return false
	}
	rolledBack := k.Status.Rollback != nil && k.Status.Rollback.While == p.SourceRevision
	return !p.sharesRevisions(k) || render.Revision == p.SourceRevision || rolledBack
}

// withholds reports whether a rollback keeps a peer from showing what the revision at hand gives it.
func (p planner) withholds(other peer) bool {
	k := other.object
	return k != p.Self && p.sharesRevisions(k) && p.isCurrent(k, other.render) && other.render.Revision != p.SourceRevision
}

// awaitPeer adds a peer to those awaited if it, or a child that it renders, has yet to show what the revision gives it.
func (p planner) awaitPeer(state *peerState, other peer, previous RunStart, change sourceChange) {
	k := other.object
	isPrevious := func(revision string) bool {
		return revision != "" && slices.Contains([]string{p.Self.Status.LastAppliedRevision, previous.Revision}, revision)
	}
	// A peer that was in order before this change is awaited whatever the change is. One that was stuck
	// already is awaited only if its files changed, or it would hold up all pruning for as long as it is stuck.
	wasInOrder := p.wasAwaited(k) || p.isNew(k) || isPrevious(k.Status.LastAppliedRevision)
	suspended := k.Spec.Suspend && k != p.Self // a suspended Kustomization can be rolled back
	switch {
	case suspended && p.wasAwaited(k): // to suspend what is broken settles nothing
		p.await(state, k, Stuck, true)
	case suspended && p.isNew(k), suspended && change.mayGiveObjectsTo(other):
		p.await(state, k, Stuck, true)
	case p.withholds(other) && p.wasAwaited(k), p.withholds(other) && change.mayGiveObjectsTo(other):
		p.await(state, k, Stuck, true)
	case suspended || p.isCurrent(k, other.render):
		p.awaitChildren(state, other, wasInOrder && !suspended, change)
	default:
		if render := other.render; render != nil {
			renderedSince := previous.Sequence > 0 && render.Sequence > previous.Sequence
			wasInOrder = wasInOrder || isPrevious(render.Revision) || renderedSince
		}
		progress := p.renderProgress(k)
		if theirs := p.snapshot.Source(k); p.sharesRevisions(k) && !ShareSource(k, p.Self) && theirs.Revision != p.SourceRevision {
			if theirs.Stuck {
				progress = Stuck
			} else if !slices.Contains(state.toFetch, theirs) {
				state.toFetch = append(state.toFetch, theirs, p.snapshot.Source(p.Self)) // either may be the one that is behind
			}
		}
		p.await(state, k, progress, wasInOrder || change.mayGiveObjectsTo(other))
	}
}

// awaitChildren waits for the Kustomizations that a peer has rendered, and that the cluster lacks or has in another form.
func (p planner) awaitChildren(state *peerState, parent peer, wasInOrder bool, change sourceChange) {
	if parent.render == nil || !clusterOf(parent.object).IsLocal() {
		return
	}
	for name, key := range parent.render.children {
		child := state.all[name]
		if child != nil && renderKey(child) == key {
			continue
		}
		concerned := wasInOrder || change.hasUnreadManifests(parent.object)
		if p.await(state, parent.object, p.childProgress(parent.object, name, child), concerned) {
			state.awaited[name.String()] = true
		}
	}
}

// await records a peer's progress, and reports whether the peer is now awaited by name.
func (p planner) await(state *peerState, k *api.Kustomization, progress Progress, concerned bool) bool {
	if progress.IsUnderWay() && p.timedOut() {
		progress = Stuck
	}
	if progress == Settled {
		return false
	}
	if progress == Stuck {
		if !concerned || p.Policy.Off {
			return false
		}
		if p.isLeaving(k, state) {
			state.leaving = append(state.leaving, keyOf(k).String())
			return false
		}
	}
	state.progress = max(state.progress, progress)
	if concerned && k != p.Self {
		state.awaited[keyOf(k).String()] = true
	}
	return concerned
}

// isLeaving reports whether k, or a Kustomization above it, is about to be pruned:
// its parent no longer renders it, and no other Kustomization does.
func (p planner) isLeaving(k *api.Kustomization, state *peerState) bool {
	for range maxAncestors {
		name, _ := kubeobj.ParentOf(k)
		parent := state.all[name]
		if parent == nil || parent == k || parent.Status.Rollback != nil { // the source may still have what a rollback drops
			break
		}
		adopts := func(other peer) bool { return other.object != parent && other.render.objects[idOf(k)] }
		if slices.ContainsFunc(state.rendered, adopts) {
			break
		}
		droppedNow := parent == p.Self && parent.Spec.Prune && !p.Render.objects[idOf(k)]
		rendersAgain := func(other peer) bool { return other.object == parent && other.render.objects[idOf(k)] }
		staysDropped := isDroppedBy(parent, k) && !slices.ContainsFunc(state.rendered, rendersAgain)
		if droppedNow || staysDropped {
			return true
		}
		k = parent
	}
	return false
}

// renderProgress says whether k, which has no current render, will get one by itself.
func (p planner) renderProgress(k *api.Kustomization) Progress {
	run := p.snapshot.NewestRun(k)
	sameRevision := !p.sharesRevisions(k) || run.Revision == p.SourceRevision
	tried := run.UID == k.UID && run.Generation == k.Generation && sameRevision
	failed := run.Failed || run.IsRetry
	if tried && failed && !run.PassedGate {
		return Stuck
	}
	if isFailing(k) && p.snapshot.LacksInputs(k) {
		return Stuck
	}
	return Rendering
}

// childProgress says whether parent will by itself give the cluster a child that it has rendered.
// Cached is that child as the snapshot has it, or nil.
func (p planner) childProgress(parent *api.Kustomization, name types.NamespacedName, cached *api.Kustomization) Progress {
	run := p.snapshot.NewestRun(parent)
	if run.PassedApply {
		// Either the snapshot lags behind, or the child is meant to differ.
		live := p.snapshot.LiveGeneration(name)
		upToDate := cached != nil && cached.Generation == live
		if live == 0 || upToDate {
			return Settled
		}
		return Applying
	}
	halted := run.Failed || isHalted(parent)
	if parent != p.Self && halted {
		return Stuck
	}
	return Applying
}
