package findings

import (
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// unmatchedEntry is an entry of images or replacements that matched nothing in one run.
type unmatchedEntry struct {
	*provenance.Entry
	finding Finding
}

// findUnmatchedEntries settles the verdicts of images and replacements, and reports those that match nothing in any of their uses.
func (a *analysis) findUnmatchedEntries() {
	matched := map[stages.Position]bool{}
	var unmatched []unmatchedEntry
	for _, run := range a.runs {
		for _, entry := range a.reports[run].Entries {
			finding, isUnmatched := a.judgeEntry(entry)
			if !isUnmatched {
				matched[run.Absolute(entry.Step().At)] = true
				continue
			}
			if entry.Verdict == provenance.Unchanged { // another target of a replacement may have matched
				entry.Verdict = provenance.Unmatched
			}
			if run.Complete() {
				unmatched = append(unmatched, unmatchedEntry{entry, finding})
			}
		}
	}
	for _, entry := range unmatched {
		step := entry.Step()
		if remote, _ := filetree.SplitRemote(step.At.Path()); remote != "" || matched[entry.Run().Absolute(step.At)] {
			continue
		}
		// With no near miss, an entry that others share may be meant for them.
		isInSharedBase := a.Partial && len(step.Within) > 0
		mayBeShared := isInComponent(step) || isInSharedBase
		if entry.finding.Severity == "" && mayBeShared {
			entry.finding.Severity = stages.Note
		} else {
			entry.finding.Severity = stages.Warning
		}
		entry.finding.Position = step.At
		a.add(entry.Run(), entry.finding)
	}
}

// judgeEntry returns a finding if the entry has matched nothing each time that its run used it.
func (a *analysis) judgeEntry(entry *provenance.Entry) (finding Finding, isUnmatched bool) {
	judge := judgeReplacement
	switch kind := entry.Step().Kind; {
	case kind == stages.StepImages && len(entry.Changes) == 0:
		judge = judgeImage
	case kind != stages.StepReplacements:
		return finding, false // replicas and generators fail if they match nothing
	}
	for _, step := range entry.Steps() {
		if !a.mayLookAt(entry.Run(), imageUnmatched) {
			return finding, false
		}
		finding, isUnmatched = judge(entry.Run(), step)
		if !isUnmatched {
			break
		}
	}
	return finding, isUnmatched
}
