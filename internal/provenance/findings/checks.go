package findings

import (
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// check is one kind of finding. It sets the hooks that it needs, and reports through [analysis.add].
type check struct {
	// patch is called for each patch, once its verdict is settled.
	patch func(*analysis, *provenance.Patch)
	// matchedPatch is called only for a patch that selected an object and did not fail.
	matchedPatch func(*analysis, *provenance.Patch)
	// effect is called for what each step did to each object.
	effect func(a *analysis, o *provenance.Object, step int, effect stages.Effect)
	// object is called for each object that a run rendered.
	object func(*analysis, *provenance.Object)
	// run is called for each run, also for one that has failed.
	run func(*analysis, *provenance.Run)
	// allRuns is called once, last, for a finding that compares runs.
	allRuns func(*analysis)
	// tree is like allRuns, and is not called if the runs are only a branch.
	tree func(*analysis, *inventory)
}

// checks returns the table of checks. To add a kind of finding, write its code and its
// function in a file of their own, list the function here, and document the code in the manual.
func checks() []check {
	return []check{
		{matchedPatch: (*analysis).findOverwrites},
		{matchedPatch: (*analysis).findLosses},
		{matchedPatch: (*analysis).findEmptyTarget},
		{matchedPatch: (*analysis).findKindMismatch},
		{matchedPatch: (*analysis).findUnreached},
		{effect: (*analysis).findRenamedNamespace},
		{effect: (*analysis).findDroppedDocument, object: (*analysis).findKeptDocument},
		{effect: (*analysis).findDroppedMetadata},
		{patch: (*analysis).findMisspeltInPatch, object: (*analysis).findMisspeltIn},
		{object: (*analysis).findUnknownKeys},
		{object: (*analysis).findOwnFields},
		{object: (*analysis).findInvalidChangePolicy, tree: (*analysis).findUnusedChangePolicies},
		{object: (*analysis).findMisspeltOperatorKind},
		{object: (*analysis).findAddedContainers},
		{object: (*analysis).findMissingDecryption},
		{effect: (*analysis).findChangedSelector},
		{effect: (*analysis).findGarbledImage},
		{matchedPatch: (*analysis).findSwallowedNulls},
		{run: (*analysis).findInvalidFile},
		{run: (*analysis).findMissingFile},
		{run: (*analysis).findFailedEntry},
		{run: (*analysis).findFailedOperation},
		{run: (*analysis).findMistypedValue},
		{run: (*analysis).findObjectLoadedTwice},
		{run: (*analysis).findDuplicateKeys},
		{run: (*analysis).findUnsetVariables},
		{run: (*analysis).findUnreadValues},
		{run: (*analysis).findOverriddenValues},
		{run: (*analysis).findChangedNumbers},
		{run: (*analysis).findDroppedDefaults},
		{run: (*analysis).findReferencesInBranch},
		{allRuns: (*analysis).findDeadlocksInBranch},
		{allRuns: (*analysis).findUnmatchedEntries},
		{allRuns: (*analysis).findUnsubstituted},
		{allRuns: (*analysis).findInvalidObjects},
		{tree: (*analysis).findDanglingReferences},
		{tree: (*analysis).findDeadlocks},
		{tree: (*analysis).findUnmatchedCopies},
		{tree: (*analysis).findUnlistedFiles},
		{tree: (*analysis).findUnmatchedPolicies},
		{allRuns: (*analysis).findDuplicates},
		{allRuns: (*analysis).findAutoscaled},
	}
}

// runChecks settles each patch's verdict and calls the hooks, in the order in which findings are listed.
func (a *analysis) runChecks(checks []check) {
	for _, run := range a.runs {
		for _, patch := range a.reports[run].Patches {
			a.judge(patch)
			a.checkPatch(checks, patch)
		}
		a.checkEffects(checks, run)
		a.checkRun(checks, run)
	}
	var all *inventory
	if !a.Partial {
		all = newInventory(a.runs)
	}
	for _, c := range checks {
		if c.allRuns != nil {
			c.allRuns(a)
		}
		if c.tree != nil && all != nil {
			c.tree(a, all)
		}
	}
}

func (a *analysis) checkRun(checks []check, run *provenance.Run) {
	for _, o := range run.Rendered() {
		for _, c := range checks {
			if c.object != nil {
				c.object(a, o)
			}
		}
	}
	for _, c := range checks {
		if c.run != nil {
			c.run(a, run)
		}
	}
}

func (a *analysis) checkPatch(checks []check, patch *provenance.Patch) {
	matched := len(patch.Matched) > 0 && patch.Verdict != provenance.Failed
	for _, c := range checks {
		if c.patch != nil {
			c.patch(a, patch)
		}
		if c.matchedPatch != nil && matched {
			c.matchedPatch(a, patch)
		}
	}
}

func (a *analysis) checkEffects(checks []check, run *provenance.Run) {
	for i, step := range run.Steps() {
		if step.Rehearsed {
			continue
		}
		for _, effect := range step.Effects {
			for _, c := range checks {
				if c.effect != nil {
					c.effect(a, run.AllObjects()[effect.Object], i, effect)
				}
			}
		}
	}
}
