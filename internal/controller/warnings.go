package controller

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// The bounds of status.warnings, and of the work behind them.
const (
	maxWarnings    = 10
	maxWarningText = 700
	maxDescendants = 256
)

// foldWarnings explains the run that has just ended.
func (p *pass) foldWarnings(ctx context.Context) error {
	defer spareTheRun(ctx)
	if p.run.owner.Deleting {
		return nil
	}
	own, err := p.record(ctx, client.ObjectKeyFromObject(p.object), p.run.Last())
	if err != nil {
		return err
	}
	runs, err := p.withDescendants(ctx, own)
	if err != nil {
		return err
	}
	warnings, err := p.refusalWarnings(ctx, own)
	if err != nil {
		return err
	}
	spared, err := p.sparedWarnings(ctx)
	if err != nil {
		return err
	}
	warnings = append(warnings, spared...)
	fights, err := p.fightWarnings(ctx)
	if err != nil {
		return err
	}
	warnings = append(warnings, fights...)
	patches, err := patchWarnings(runs)
	if err != nil {
		return err
	}
	status := &p.object.Status
	// That of rivals is not the run's, and is kept up to date on its own.
	contested := slices.DeleteFunc(status.Warnings, func(warning api.Warning) bool { return warning.Code != string(stages.ObjectContested) })
	showWarnings(&status.RunStatus, slices.Concat(contested, warnings, patches))
	return nil
}

// patchWarnings returns what the first of runs has to answer for. The others are those below it.
func patchWarnings(runs []*provenance.Run) (warnings []api.Warning, err error) {
	report, err := findings.Explain(runs, findings.Options{Partial: true})
	if err != nil && !store.Lost(err) {
		return nil, err
	}
	for i := 0; report != nil && i < len(report.Runs); i++ {
		for _, finding := range report.Runs[i].Findings {
			// A patch that this run wrote into its children is this run's to answer for.
			ours := i == 0 || finding.Injected && report.Runs[i].Run.Parent == runs[0]
			if ours && finding.Severity == stages.Warning {
				warnings = append(warnings, api.Warning{Code: string(finding.Code), At: clip(finding.At), Message: clip(finding.Message), Fix: clip(finding.Fix)})
			}
		}
	}
	return warnings, nil
}

func showWarnings(status *api.RunStatus, warnings []api.Warning) {
	status.Warnings, status.MoreWarnings = warnings[:min(len(warnings), maxWarnings)], max(len(warnings)-maxWarnings, 0)
}

// spareTheRun keeps a panic in an explanation from holding up the run that it explains.
func spareTheRun(ctx context.Context) {
	if value := recover(); value != nil {
		log.FromContext(ctx).Error(fmt.Errorf("%v", value), "cannot explain a run", "stack", string(debug.Stack()))
	}
}

// withDescendants adds the last renders of the Kustomizations below top, if a patch of it needs
// them to be judged, and those of the HelmReleases if one reaches into charts.
func (p *pass) withDescendants(ctx context.Context, top *provenance.Run) ([]*provenance.Run, error) {
	if !slices.ContainsFunc(top.Steps(), func(step stages.Step) bool { return step.Patch != nil }) {
		return []*provenance.Run{top}, nil
	}
	charts := slices.ContainsFunc(top.Spec.Kustomization.Patches, func(patch api.Patch) bool { return patch.Charts })
	loaded := 0
	return provenance.WithDescendants(top, func(parent *provenance.Run, child *provenance.Object) (*provenance.Run, error) {
		needed := charts || !kubeobj.IsHelmRelease(child.Final)
		if !needed || !p.reconciles(child.Final) {
			return nil, nil
		}
		loaded++
		name := kindName{child.Final.GetKind(), client.ObjectKeyFromObject(child.Final)}
		return p.descendant(ctx, name, loaded <= maxDescendants && p.isAppliedBy(ctx, name, parent.Name))
	})
}

// descendant returns the last render of name if it may be read, and else a run that is skipped.
func (a access) descendant(ctx context.Context, name kindName, readable bool) (below *provenance.Run, err error) {
	below, key := &provenance.Run{Name: name.ObjectKey.String(), Skipped: true}, releaseKey(name.ObjectKey)
	if name.kind != helmv2.HelmReleaseKind {
		key = a.runKeyOf(ctx, name.ObjectKey)
	}
	if readable {
		entry, err := a.engine.Log.LastCallFor(ctx, key, string(stages.Gate))
		if err == nil {
			below, err = a.record(ctx, name.ObjectKey, entry)
		}
		if err != nil {
			return nil, err
		}
	}
	if name.kind == helmv2.HelmReleaseKind {
		below.Kind = name.kind
	}
	return below, nil
}

// refusalWarnings says who wrote the fields that the API server refused.
func (p *pass) refusalWarnings(ctx context.Context, own *provenance.Run) ([]api.Warning, error) {
	applied, _, err := payload(ctx, p.run, stages.AppliedSlot)
	if err != nil || applied.Refused == nil || !p.run.endedAs(store.Failed) {
		return nil, err
	}
	for _, object := range own.Rendered() {
		if kubeobj.NameOf(object.Final) != applied.Refused.Object {
			continue
		}
		message := object.Name() + " comes from " + object.AuthorOf("").String()
		if culprits := object.BlameFields(applied.Refused.Fields); culprits != "" {
			message = "in " + object.Name() + ", " + culprits
		}
		return []api.Warning{{Code: string(stages.FieldRefused), Message: clip(object.Redact(message))}}, nil
	}
	return nil, nil
}

// withCause returns the error that ended a run, and the warning that explains it, if one does.
func withCause(last store.Entry, warnings []api.Warning) string {
	explaining := stages.PatchFailed
	if last.Stage == string(stages.Apply) {
		explaining = stages.FieldRefused
	} else if last.Reason == stages.UnmatchedReason {
		explaining = stages.PatchUnmatched
	}
	for _, warning := range warnings {
		if warning.Code == string(explaining) {
			return strings.TrimSpace(last.Message) + "\n" + describeWarning(warning)
		}
	}
	return last.Message
}

func describeWarning(warning api.Warning) string {
	text := warning.Message
	if warning.At != "" {
		text = warning.At + ": " + text
	}
	if warning.Fix != "" {
		text += ". Fix: " + warning.Fix
	}
	return text
}

// reasonOf turns patch-unmatched into PatchUnmatched.
func reasonOf(code string) (reason string) {
	for word := range strings.SplitSeq(code, "-") {
		reason += strings.ToUpper(word[:1]) + word[1:]
	}
	return reason
}

func clip(text string) string { return phrase.Clip(text, maxWarningText) }
