package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	// Mended are the findings that go away, and Findings the ones that are new.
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

// Try renders run's recorded inputs with another spec, and compares that with the recorded render.
func (r *Replayer) Try(ctx context.Context, run store.Run, spec api.KustomizationSpec) (trial Trial, err error) {
	first, recorded := run.First(), r.scriptOf(run)
	if len(recorded.steps) == 0 {
		return trial, fmt.Errorf("run %s has nothing to render again: %s", first.Run, whyNothing(run))
	}
	trial = Trial{Run: first.Run, Object: first.Object, Revision: run.Last().Revision}
	content := newScratch(r.record)
	then := recorded.final()
	inputs := stages.NewPayloads(content, inputsOf(then))
	if trial.Notes, err = amend(ctx, inputs, first.Object, spec); err != nil {
		return trial, err
	}
	trial.Notes = append(trial.Notes, r.laterChanges(run)...)
	renders := script{object: first.Object, steps: r.wholeRender(first.Object, inputs.Digests)}.render(ctx, content)
	now := renders[len(renders)-1]
	if err := cmp.Or(ctx.Err(), now.unrecorded(ctx, content)); err != nil {
		return trial, err
	}
	trial.Errors = Errors{Then: recorded.steps[len(recorded.steps)-1].failure.message, Now: now.ended.message}
	err = guarded("reading the record", func() error { return trial.compare(ctx, forgiving{content}, then, now.state) })
	return trial, err
}

// final returns the recorded payloads as the last render stage left them.
func (s script) final() map[string]string {
	state := map[string]string{}
	maps.Copy(state, s.reused)
	delete(state, string(stages.TraceSlot(stages.LivePlan))) // it would be set against patches that are deferred
	for _, step := range s.steps {
		maps.Copy(state, step.given)
		maps.Copy(state, step.wrote)
	}
	return state
}

// laterChanges names the stages that changed the objects and cannot be run again.
func (r *Replayer) laterChanges(run store.Run) (notes []string) {
	others := r.scriptOf(run).others
	for i, entry := range run[1:] {
		if slices.Contains(others, entry.Stage) && changes(run[i].Payloads, entry.Payloads)[string(stages.ObjectsSlot)] != "" {
			notes = append(notes, fmt.Sprintf("the stage %s changed the objects and is not run again, so both sides are as they were before it", entry.Stage))
		} else if slices.Contains(others, entry.Stage) && entry.Reason == stages.PluginRefusedReason {
			notes = append(notes, fmt.Sprintf("the plug-in %s refused the run and is not asked again; sluice check --plugins can ask it", entry.Stage))
		}
	}
	if taken := run.First().Payloads; taken[string(stages.PostBuiltSlot)] != "" && taken[string(stages.PostBuiltSlot)] != taken[string(stages.ObjectsSlot)] {
		notes = append(notes, "plug-ins changed the objects and are not run again, so both sides are as they were before them")
	}
	return notes
}

// unrecorded returns an error if the render stopped for want of an input.
func (r render) unrecorded(ctx context.Context, content *scratch) error {
	// Masking leaves only the text of a failure.
	for _, cause := range []error{filetree.ErrNotPinned, stages.ErrNoDataKey} {
		if strings.Contains(r.ended.message, cause.Error()) {
			return fmt.Errorf("%w: %s", ErrNotRecorded, r.ended.message)
		}
	}
	if errors.Is(r.fault, store.ErrNoPayload) {
		tree, _ := stages.ReadTree(ctx, stages.NewPayloads(content, r.state)) // without it, the fault is all there is to say
		if i := slices.IndexFunc(tree.Files, func(file filetree.File) bool { return file.Digest == content.lacked }); i >= 0 {
			return fmt.Errorf("%w: the file %s: %w", ErrNotRecorded, tree.Files[i].Path, r.fault)
		}
	}
	return r.fault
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
	var was []*provenance.Run
	if before.Run.Objects != nil {
		was = append(was, before.Run)
	}
	t.Differences = diff.Compare(was, []*provenance.Run{after.Run}).Differences
	t.Verdicts = verdictChanges(before.Patches, after.Patches)
	t.Mended, t.Findings = lacking(before.Findings, after.Findings), lacking(after.Findings, before.Findings)
	if after.Run.Objects == nil { // what it did not reach is neither mended nor gone
		t.Mended, t.Verdicts = t.Mended[:0], slices.DeleteFunc(t.Verdicts, func(change VerdictChange) bool { return change.Now == "" })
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
	all, places := []VerdictChange{}, map[string]int{}
	of := func(patch *provenance.Patch) *VerdictChange {
		key := patch.At + " " + patch.Name
		if _, known := places[key]; !known {
			places[key], all = len(all), append(all, VerdictChange{At: patch.At})
		}
		return &all[places[key]]
	}
	for _, patch := range before {
		of(patch).Then = patch.Verdict
	}
	for _, patch := range after {
		of(patch).Now = patch.Verdict
	}
	return slices.DeleteFunc(all, func(change VerdictChange) bool { return change.Then == change.Now })
}

// lacking returns the findings in all that others lacks.
func lacking(all, others []findings.Finding) []findings.Finding {
	return slices.DeleteFunc(append([]findings.Finding{}, all...), func(finding findings.Finding) bool {
		return slices.ContainsFunc(others, func(other findings.Finding) bool { return other.At == finding.At && other.Message == finding.Message })
	})
}
