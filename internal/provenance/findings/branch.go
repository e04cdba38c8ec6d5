package findings

// A branch of the tree, which is all that serve looks at, can settle only some references and deadlocks.

import (
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// findReferencesInBranch reports a reference to the name that an object of the same run had before. If the
// cluster lacks the named object, it also reports a reference that an object of the run comes close to.
func (a *analysis) findReferencesInBranch(run *provenance.Run) {
	renames := slices.ContainsFunc(run.Steps(), func(step stages.Step) bool {
		return len(step.Effects) > 0 && slices.Contains([]stages.StepKind{stages.StepHash, stages.StepNamePrefix, stages.StepNameSuffix}, step.Kind)
	})
	asksCluster := a.ClusterLacks != nil && run == a.runs[0] && slices.ContainsFunc(run.Rendered(), isApplier)
	if !a.Partial || (!renames && !asksCluster) {
		return
	}
	own := newInventory([]*provenance.Run{run})
	for _, r := range own.references {
		if own.makerOf(r.to) != nil || a.isProvided(r) {
			continue
		}
		// In another namespace, another run may well make an object of that name.
		if finding, found := explainRename(own, r); found && slices.Contains([]string{"", r.to.namespace}, finding.quotes.Namespace()) {
			a.addDangling(r, finding)
		} else if asksCluster {
			a.findNearMissInCluster(own, r)
		}
	}
}

// findNearMissInCluster asks only about the namespace of the reference, so that a tenant learns nothing of another.
func (a *analysis) findNearMissInCluster(own *inventory, r reference) {
	isOwnNamespace := r.to.namespace == r.from.Namespace()
	isNeeded := !r.optional && r.purpose <= asData && r.to.kind != "Secret"
	if !isOwnNamespace || !isNeeded || !a.mayLookAt(r.from.Run(), referenceDangling) {
		return
	}
	if finding, isNear := explainNearMiss(own, r); isNear && a.ClusterLacks(r.to.kind, r.to.namespace, r.to.name) {
		a.addDangling(r, finding)
	}
}

// findDeadlocksInBranch reports the cycles among the objects of a branch. The rest of the tree cannot undo one.
func (a *analysis) findDeadlocksInBranch() {
	if a.Partial && len(a.runs) > 0 && slices.ContainsFunc(a.runs[0].Rendered(), isApplier) {
		a.findDeadlocks(newInventory(a.runs))
	}
}
