package prune

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// maxText bounds a reason or a cause in the status.
const maxText = 700

// Request describes the run to plan for. It waits at the gate, or has applied.
type Request struct {
	// Self is the Kustomization whose run it is.
	Self   *api.Kustomization
	Render *Render
	Run    Run
	// SourceRevision is the revision that the source offers. During a rollback the render is of another.
	SourceRevision string
	Policy         Policy
	Now            time.Time
}

// Run identifies the run of a [Request].
type Run struct {
	ID      string
	Started time.Time
	Applied bool
	// Rollback says that the run applies an earlier render.
	Rollback bool
	// Objects is the digest of its render.
	Objects string
	// NotReplaced has the inventory ids of the objects that its apply left, since force would have deleted them.
	NotReplaced []string
	// Cause names the change that the run brings, such as "revision main@sha1:…".
	Cause string
	// Salt is a random text for [api.Deletions.Salt], in case the status has no deletions yet.
	Salt string
}

// Plan says what becomes of the objects that a run no longer renders, or that others render too.
type Plan struct {
	// Delete has the inventory ids of the objects that may be deleted now.
	Delete []string
	// Hold has the stale objects that wait for approval.
	Hold []string
	// Leave has the stale objects that a marker in their last render keeps in the cluster.
	Leave []string
	// Replace has the objects that force may delete and create again.
	Replace []string
	// HandOver maps a moving object to its new owner's labels, if that owner would not write them in time.
	HandOver map[string]string
	// ToRelease maps a moving object that a release has taken over to the namespace/name of its HelmRelease.
	ToRelease map[string]string
	// Fetch names the sources that must be fetched before the peers can show what the revision gives them.
	Fetch []SourceState
	// Deletions is for the status. It is nil for an ordinary prune, which needs no memory.
	Deletions *api.Deletions
	Contested Contested
	// Peers is the progress of the slowest Kustomization that the plan depends on.
	// A run must not leave the gate while that is [Rendering].
	Peers Progress
}

// NewPlan plans the deletions of a run.
func NewPlan(snapshot Snapshot, request Request) Plan {
	p := planner{snapshot: snapshot, Request: request}
	plan := Plan{Contested: p.contested()}
	if !request.Run.Applied && !p.timedOut() && p.anyRendering(plan.Contested) {
		plan.Peers = Rendering
		return plan
	}
	stale := p.staleObjects()
	var deletions api.Deletions
	underWay := false
	if len(stale) > 0 {
		peers := p.surveyPeers(stale)
		open := p.findMoves(peers, stale)
		left := p.findLeft(stale)
		plan.Leave = entriesIn(left)
		plan.HandOver = p.handOvers(peers, stale)
		plan.ToRelease = p.takenByReleases(peers, stale)
		if isDeleted(request.Self) {
			p.judgeFinalization(stale)
		} else {
			deletions = p.judge(stale, without(open, left), peers)
		}
		if slices.ContainsFunc(stale, (*staleObject).mayBeDeleted) {
			plan.Peers = peers.progress
			plan.Fetch = peers.toFetch
			underWay = peers.progress.IsUnderWay() && !isDeleted(request.Self)
		}
		stale = without(stale, left)
	}
	all := slices.Concat(stale, p.replacements())
	p.addCauses(all)
	deletions.Salt = saltFor(request.Self.Status.Deletions, request.Run)
	approve(all, request.Self.Annotations[api.ApproveAnnotation], deletions.Salt)
	for _, object := range all {
		switch id := object.ID.String(); {
		case object.State == api.DeletionDue && object.Replace:
			plan.Replace = append(plan.Replace, id)
		case object.State == api.DeletionDue && !underWay: // an approval may be older than the commit that moves the object
			plan.Delete = append(plan.Delete, id)
		case object.State.NeedsApproval() && !object.Replace:
			plan.Hold = append(plan.Hold, id)
		}
	}
	if isDeleted(request.Self) {
		plan.Peers = Settled
		if len(plan.Hold) == 0 {
			return plan
		}
	}
	if slices.ContainsFunc(all, (*staleObject).needsRemembering) {
		deletions.Approval = approvalCode(all, deletions.Salt)
		deletions.Groups = group(all)
		plan.Deletions = &deletions
	}
	return plan
}

// planner holds the arguments of [NewPlan]. Nothing changes it.
type planner struct {
	Request
	snapshot Snapshot
	// release is set if Self only stands in for that HelmRelease.
	release *api.HelmRelease
}

// timedOut reports whether the run has waited for others as long as it may.
func (p planner) timedOut() bool { return p.Now.Sub(p.Run.Started) > p.Self.Spec.GetTimeout() }

// findMoves marks the stale objects that another owner renders, works out what
// would go with each of the rest, and returns those that are yet to be judged.
// An object that was held or approved stays so: on its own, it would look harmless.
func (p planner) findMoves(peers *peerState, stale []*staleObject) (open []*staleObject) {
	going := map[types.NamespacedName]bool{keyOf(p.Self): true}
	// A first pass finds all the Kustomizations that would be deleted, since none of them can take an object over.
	for _, object := range stale {
		claim := Claim{Cluster: clusterOf(p.Self), ID: object.ID}
		if object.ID.GroupKind == kustomizationKind() && p.newOwner(peers, claim, going) == nil {
			p.addGoing(peers, claim, going)
		}
	}
	counted := map[types.NamespacedName]bool{keyOf(p.Self): true}
	for _, object := range stale {
		claim := Claim{Cluster: clusterOf(p.Self), ID: object.ID}
		if to := p.movesTo(peers, claim, going); to != "" {
			object.To = to
			object.State = api.DeletionMoving
			object.Reason = object.To + " renders it now"
			continue
		}
		if object.State == api.DeletionMoving { // its new owner has dropped it too
			object.setState(api.DeletionWaiting, "")
		}
		var takeovers []takeover
		object.Removal, takeovers = p.removal(peers, claim, going, counted)
		for _, pending := range takeovers {
			p.awaitTakeover(peers, pending)
		}
		staysHeld := object.State == api.DeletionHeld && !p.Policy.Off && !p.isDefused(object)
		// A rollback may undo the move that made an unapproved deletion harmless.
		undoneByRollback := p.Run.Rollback && object.Reason == ""
		staysDue := object.State == api.DeletionDue && !undoneByRollback && !object.takesMoreThan(p.Self.Status.Deletions)
		if !staysDue && !staysHeld {
			open = append(open, object)
		}
	}
	return open
}

// movesTo names the new owner of an object as the status does, or returns "".
func (p planner) movesTo(peers *peerState, claim Claim, going map[types.NamespacedName]bool) string {
	if owner := p.newOwner(peers, claim, going); owner != nil {
		return keyOf(owner).String()
	}
	if releases := p.newReleases(peers, claim); len(releases) > 0 {
		return releaseName(releases[0])
	}
	return ""
}

// isDefused reports whether an object was held for what it would take along, and that has found other owners since.
func (p planner) isDefused(object *staleObject) bool {
	if object.Reason == leftoversReason {
		return !object.HasLeftovers
	}
	heldForItsOwnLoss := strings.Contains(object.Reason, object.ID.Namespace+"/"+object.ID.Name)
	restIsHarmless := object.PassesOn && p.Policy.judgeOne(object.Removal) == ""
	isHarmless := object.isRenamed() || restIsHarmless
	return heldForItsOwnLoss && isHarmless
}

// addCauses says what took each newly stale object out of the render.
func (p planner) addCauses(stale []*staleObject) {
	var patchedOut []PatchedOut
	if slices.ContainsFunc(stale, func(o *staleObject) bool { return !o.listed && o.State != api.DeletionDue }) {
		patchedOut = p.snapshot.PatchedOut()
	}
	for _, object := range stale {
		if object.listed {
			continue
		}
		object.Cause = p.Run.Cause
		object.Run = p.Run.ID
		// The object never got its prefix, suffix or hash, so the longest name within its own is the best guess.
		longest := 0
		for _, patched := range patchedOut {
			if patched.Kind == object.ID.GroupKind.Kind && len(patched.Name) > longest && strings.Contains(object.ID.Name, patched.Name) {
				object.Cause = phrase.Clip(patched.By+", in "+p.Run.Cause, maxText)
				longest = len(patched.Name)
			}
		}
	}
}
