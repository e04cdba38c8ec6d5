package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/store"
)

// ErrNotRecorded means that a changed Kustomization cannot be tried on a run.
var ErrNotRecorded = errors.New("the change needs something that was not recorded")

// Trial is how a run would have rendered with a changed Kustomization. Its JSON
// is a contract with scripts.
type Trial struct {
	Run      string  `json:"run"`
	Object   bus.Key `json:"object"`
	Revision string  `json:"revision,omitempty"`
	// Errors are the failures of the recorded render and of the changed one.
	Errors Errors `json:"errors"`
	// Differences is empty if the changed render fails. If the recorded one did, every object is new.
	Differences []diff.Difference `json:"differences"`
	Verdicts    []VerdictChange   `json:"verdicts"`
	// Mended are the findings that go away, and Findings are the new findings.
	Mended   []findings.Finding `json:"mended"`
	Findings []findings.Finding `json:"findings"`
	// Notes say where a real run could differ.
	Notes []string `json:"notes"`
}

// VerdictChange is a patch whose verdict changes. A side that lacks the patch is empty.
type VerdictChange struct {
	At   string             `json:"at"`
	Then provenance.Verdict `json:"then"`
	Now  provenance.Verdict `json:"now"`
}

// Try renders run's recorded inputs with another spec, and compares the result with the recorded render.
func (r *Replayer) Try(ctx context.Context, run store.Run, spec api.KustomizationSpec) (trial Trial, err error) {
	first := run.First()
	recorded := r.scriptOf(run)
	if len(recorded.steps) == 0 {
		return trial, fmt.Errorf("run %s has nothing to render again: %s", first.Run, whyNothing(run))
	}
	trial = Trial{Run: first.Run, Object: first.Object, Revision: run.Last().Revision}
	content := newScratch(r.record)
	then := recorded.final()
	inputs := stages.NewPayloads(content, inputsOf(then))
	trial.Notes, err = amend(ctx, inputs, first.Object, spec)
	if err != nil {
		return trial, err
	}
	trial.Notes = append(trial.Notes, pluginNotes(run, recorded.notReplayed)...)
	changed := script{object: first.Object, steps: r.wholeRender(first.Object, inputs.Digests)}
	renders := changed.render(ctx, content)
	now := renders[len(renders)-1]
	if err := cmp.Or(ctx.Err(), now.missingInput(ctx, content)); err != nil {
		return trial, err
	}
	trial.Errors = Errors{Then: recorded.steps[len(recorded.steps)-1].recordedFailure.message, Now: now.failure.message}
	err = recovering("reading the record", func() error { return trial.compare(ctx, partialContent{content}, then, now.state) })
	return trial, err
}

// pluginNotes names the plug-ins that changed or refused the objects. A trial cannot run them again.
func pluginNotes(run store.Run, notReplayed []string) (notes []string) {
	for i, entry := range run[1:] {
		if !slices.Contains(notReplayed, entry.Stage) {
			continue
		}
		switch {
		case changes(run[i].Payloads, entry.Payloads)[string(stages.ObjectsSlot)] != "":
			notes = append(notes, fmt.Sprintf("the stage %s changed the objects and is not run again, so both sides are as they were before it", entry.Stage))
		case entry.Reason == stages.PluginRefusedReason:
			notes = append(notes, fmt.Sprintf("the plug-in %s refused the run and is not asked again; sluice check --plugins can ask it", entry.Stage))
		}
	}
	reused := run.First().Payloads
	if postBuilt := reused[string(stages.PostBuiltSlot)]; postBuilt != "" && postBuilt != reused[string(stages.ObjectsSlot)] {
		notes = append(notes, "plug-ins changed the objects and are not run again, so both sides are as they were before them")
	}
	return notes
}

// missingInput returns an error if the render stopped because an input was not recorded.
func (r render) missingInput(ctx context.Context, content *scratch) error {
	// Masking replaces a failure with its text, so the cause cannot be matched by type.
	for _, cause := range []error{filetree.ErrNotPinned, stages.ErrNoDataKey} {
		if strings.Contains(r.failure.message, cause.Error()) {
			return fmt.Errorf("%w: %s", ErrNotRecorded, r.failure.message)
		}
	}
	if errors.Is(r.err, store.ErrNoPayload) {
		tree, _ := stages.ReadTree(ctx, stages.NewPayloads(content, r.state)) // the tree only adds the file's name
		if i := slices.IndexFunc(tree.Files, func(file filetree.File) bool { return file.Digest == content.unreadDigest }); i >= 0 {
			return fmt.Errorf("%w: the file %s: %w", ErrNotRecorded, tree.Files[i].Path, r.err)
		}
	}
	return r.err
}

func (t *Trial) compare(ctx context.Context, content stages.Content, then, now map[string]string) error {
	before, err := t.report(ctx, stages.NewPayloads(content, then), t.Errors.Then)
	if err != nil {
		return err
	}
	after, err := t.report(ctx, stages.NewPayloads(content, now), t.Errors.Now)
	if err != nil {
		return err
	}
	var oldRuns []*provenance.Run
	if before.Run.Objects != nil {
		oldRuns = append(oldRuns, before.Run)
	}
	t.Differences = diff.Compare(oldRuns, []*provenance.Run{after.Run}).Differences
	t.Verdicts = verdictChanges(before.Patches, after.Patches)
	t.Mended = without(before.Findings, after.Findings)
	t.Findings = without(after.Findings, before.Findings)
	if after.Run.Objects == nil { // the render stopped early, so a finding or patch that it lacks may still be there
		t.Mended = t.Mended[:0]
		t.Verdicts = slices.DeleteFunc(t.Verdicts, func(change VerdictChange) bool { return change.Now == "" })
	}
	return nil
}

func (t *Trial) report(ctx context.Context, payloads *stages.Payloads, failure string) (*findings.RunReport, error) {
	run := &provenance.Run{Name: t.Object.Namespace + "/" + t.Object.Name, Error: failure}
	if err := run.Load(ctx, payloads); err != nil {
		return nil, err
	}
	report, err := findings.Explain([]*provenance.Run{run}, findings.Options{Partial: true})
	if err != nil {
		return nil, err
	}
	return report.Runs[0], nil
}

func verdictChanges(before, after []*provenance.Patch) []VerdictChange {
	all := []VerdictChange{}
	indexes := map[string]int{}
	changeOf := func(patch *provenance.Patch) *VerdictChange {
		key := patch.At + " " + patch.Name
		if _, known := indexes[key]; !known {
			indexes[key] = len(all)
			all = append(all, VerdictChange{At: patch.At})
		}
		return &all[indexes[key]]
	}
	for _, patch := range before {
		changeOf(patch).Then = patch.Verdict
	}
	for _, patch := range after {
		changeOf(patch).Now = patch.Verdict
	}
	return slices.DeleteFunc(all, func(change VerdictChange) bool { return change.Then == change.Now })
}

// without returns the findings that are in all and not in others.
func without(all, others []findings.Finding) []findings.Finding {
	return slices.DeleteFunc(append([]findings.Finding{}, all...), func(finding findings.Finding) bool {
		return slices.ContainsFunc(others, func(other findings.Finding) bool { return other.At == finding.At && other.Message == finding.Message })
	})
}
