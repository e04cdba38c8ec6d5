package findings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// inspectPatch looks for the ways in which a patch can match and still surprise.
func (a *analysis) inspectPatch(patch *provenance.Patch) {
	a.findMisspeltInPatch(patch)
	if len(patch.Matched) == 0 || patch.Verdict == provenance.Failed {
		return
	}
	a.findOverwrites(patch)
	a.findLosses(patch)
	a.findEmptyTarget(patch)
	a.findKindMismatch(patch)
	a.findUnreached(patch)
}

func (a *analysis) addForPatch(patch *provenance.Patch, finding Finding) {
	finding.Position = patch.Step().At
	a.add(patch.Run(), finding)
}

// findOverwrites reports each later step that undoes what the patch set.
func (a *analysis) findOverwrites(patch *provenance.Patch) {
	undone := map[int][]string{}
	patch.VisitEffects(func(o *provenance.Object, step int, _ stages.Effect) {
		for _, w := range o.Overwrites() {
			if w.Patch == step && !slices.Contains(patch.Steps(), w.By) && !patch.Run().Step(w.By).Rehearsed {
				undone[w.By] = append(undone[w.By], jsondoc.FieldName(w.Pointer)+" of "+o.Name())
			}
		}
	})
	addConfirmedThenOverwritten(patch, undone)
	for _, by := range slices.Sorted(maps.Keys(undone)) {
		later := patch.Run().Step(by)
		if layered(patch.Step(), later) || later.Kind == stages.StepOwnerLabels {
			continue
		}
		finding := Finding{
			Code: stages.PatchOverridden, Severity: stages.Warning, Title: "a later step overwrites what this patch sets",
			Detail: fmt.Sprintf("%s runs afterwards, and sets %s", provenance.DescribeStep(later), show.List(undone[by])),
			Fix:    "change " + provenance.DescribeStep(later) + " instead",
		}
		if later.Patch != nil && (patch.Verdict != provenance.Overridden || later.Patch.Injected || later.Patch.InheritedFrom != nil) && !isJSON6902Field(later) {
			finding.Severity = stages.Note // a rule and then its exception is a common way to write patches
		}
		if later.Kind == stages.StepPlugin {
			finding.Fix = "take it out of the patch, or ask whoever runs Sluice about " + provenance.DescribeStep(later)
		}
		if patch.Use().Spec && !patch.Use().AfterNamespace && later.Stage == stages.Namespace && (later.Patch == nil || !later.Patch.AfterNamespace) {
			finding.Fix += `, or add "after: namespace" to this patch`
			finding.Edits = []Edit{{"after": "namespace"}}
		}
		a.addForPatch(patch, finding)
	}
}

// addConfirmedThenOverwritten adds the values that the patch asks for and found
// in place, so that it changed nothing, and that a later transformer replaces.
func addConfirmedThenOverwritten(p *provenance.Patch, undone map[int][]string) {
	step := p.Steps()[len(p.Steps())-1]
	for _, id := range p.Run().Step(step).Patch.Matched {
		o := p.Run().AllObjects()[id]
		for index, e := range o.Effects() {
			later := p.Run().Step(index)
			if index <= step || later.Rehearsed || provenance.IsDerivation(later) || later.Patch != nil {
				continue
			}
			for _, change := range e.Changes {
				name := jsondoc.FieldName(change.Field) + " of " + o.Name()
				names := p.Type == stages.StrategicMerge && (change.Field == "/metadata/name" || change.Field == "/metadata/namespace")
				if change.Op == jsondoc.Replace && !names && !slices.Contains(undone[index], name) &&
					change.From != nil && jsondoc.Equal(o.ValueInPatch(step, change.Field), change.From) {
					undone[index] = append(undone[index], name)
				}
			}
		}
	}
}

// isJSON6902Field reports whether a patch stands in the one list that runs after the transformers.
func isJSON6902Field(step *stages.Step) bool { return strings.HasPrefix(step.Field, "patchesJson6902") }

// layered reports whether later was written further out than patch. That an
// overlay overrides its base is the point of overlays.
func layered(patch, later *stages.Step) bool {
	inSpec := func(step *stages.Step) bool { return strings.HasPrefix(step.Field, "spec.") }
	if inSpec(patch) || inSpec(later) {
		return !inSpec(patch)
	}
	return len(later.Within) < len(patch.Within) || !slices.Equal(patch.Within, later.Within[:len(patch.Within)]) && !patch.Within[len(patch.Within)-1].Component
}

func (a *analysis) findEmptyTarget(patch *provenance.Patch) {
	if target := patch.Use().Target; target == nil || *target != (kustomize.Selector{}) {
		return
	}
	kind, name := subjectOf(patch)
	others := slices.DeleteFunc(patch.MatchedObjects(), func(o *provenance.Object) bool {
		return o.FirstIdentity().ID.Kind == kind && o.FirstIdentity().ID.Name == name
	})
	if len(others) == 0 {
		return
	}
	finding := Finding{
		Code: stages.PatchSelectsEverything, Severity: stages.Warning, Title: "an empty target selects every object", Target: patch.Target,
		Detail: "the patch also lands on " + show.List(provenance.NamesOf(others)),
		Fix:    "remove target, so that the patch goes to the object that it names",
		Edits:  []Edit{{"target": ""}},
	}
	deletes := slices.ContainsFunc(patch.Changes, func(change provenance.Change) bool { return change.Field == "" })
	if deletes {
		finding.Detail = "the patch also deletes " + show.List(provenance.NamesOf(others))
	}
	if len(others) == len(patch.MatchedObjects()) { // it names none of them, so all may be what it means
		finding.Detail = strings.Replace(finding.Detail, " also", "", 1)
		finding.Fix, finding.Edits = `say what it is for in target; "name: .*" says that it is for all`, []Edit{{"target.name": ".*"}}
		if !deletes {
			finding.Severity = stages.Note
		}
	}
	a.addForPatch(patch, finding)
}

// subjectOf returns the kind and name in the body of a strategic merge patch with a target.
func subjectOf(p *provenance.Patch) (kind, name string) {
	if document := bodyOf(p); document != nil {
		return yamlpos.Text(document, "kind"), yamlpos.Text(document, "metadata", "name")
	}
	return "", ""
}

func bodyOf(p *provenance.Patch) *kyaml.Node {
	documents := patchDocuments(p.Use())
	if i := slices.IndexFunc(documents, func(document *kyaml.Node) bool { return document.Kind == kyaml.MappingNode }); i >= 0 {
		return documents[i]
	}
	return nil
}

func (a *analysis) findKindMismatch(patch *provenance.Patch) {
	target := patch.Use().Target
	kind, _ := subjectOf(patch)
	if target == nil || *target == (kustomize.Selector{}) || !a.isRealKind(patch, kind) {
		return
	}
	var others []*provenance.Object
	patch.VisitEffects(func(o *provenance.Object, step int, _ stages.Effect) {
		if o.IdentityAt(step).ID.Kind != kind {
			others = append(others, o)
		}
	})
	if len(others) == 0 {
		return
	}
	finding := Finding{
		Code: stages.PatchKindMismatch, Severity: stages.Warning, Title: "patch lands on another kind than it names", Target: patch.Target,
		Detail: fmt.Sprintf("its body is a %s, but only the target counts, and that selects %s", kind, show.List(provenance.NamesOf(others))),
		Fix:    fmt.Sprintf("set target.kind to \"%s\"", kind),
		Edits:  []Edit{{"target.kind": kind}},
	}
	if strings.Contains(target.Kind, "|") || strings.Contains(target.Kind, "*") {
		finding.Severity = stages.Note // the target names several kinds on purpose
	}
	if len(provenance.NamesOf(others)) == len(patch.Matched) {
		finding.Fix, finding.Edits = "correct the target, or the kind in the patch", nil
	}
	a.addForPatch(patch, finding)
}

// isRealKind tells a kind from the placeholders that targeted patches often carry.
func (a *analysis) isRealKind(patch *provenance.Patch, kind string) bool {
	if kind == "" {
		return false
	}
	apiVersion := yamlpos.Text(bodyOf(patch), "apiVersion")
	release := schemalock.Share()
	_, builtIn := openapi.IsNamespaceScoped(kyaml.TypeMeta{APIVersion: apiVersion, Kind: kind})
	release()
	return builtIn || slices.ContainsFunc(patch.Run().AllObjects(), func(o *provenance.Object) bool { return o.FirstIdentity().ID.Kind == kind }) ||
		strings.Contains(apiVersion, ".toolkit.fluxcd.io/") && kind[0] >= 'A' && kind[0] <= 'Z'
}

// findUnreached reports objects of nested Kustomizations and charts that the patch would have changed.
func (a *analysis) findUnreached(patch *provenance.Patch) {
	use := patch.Use()
	if !use.Spec || use.Live || use.Target == nil || len(patch.Changes) == 0 {
		return
	}
	var unreached []*provenance.Object
	s := selectorOf(use)
	for _, run := range a.runs {
		if !run.DescendsFrom(patch.Run()) || reaches(patch, run) || slices.ContainsFunc(a.shared[keyOf(patch)], func(p *provenance.Patch) bool { return p.Run() == run }) {
			continue
		}
		for _, o := range run.Rendered() {
			if !o.IsChartCRD() && s.matches(o.Timeline(), o.TimelineIndex(patchTime(run, use))) && wouldChange(patch, o) {
				unreached = append(unreached, o)
			}
		}
	}
	if len(unreached) == 0 {
		return
	}
	run := unreached[0].Run()
	unreached = slices.DeleteFunc(unreached, func(o *provenance.Object) bool { return o.Run().Kind != run.Kind })
	where := "nested Kustomizations such as " + run.Name
	if run.IsRelease() {
		where = "charts such as that of " + run.Label()
	}
	edit, words := reachEdit(patch, run)
	a.addForPatch(patch, Finding{
		Code: stages.PatchStopsAbove, Severity: stages.Warning, Title: "patch stops above objects that would match", Target: patch.Target,
		Detail: fmt.Sprintf("a patch reaches only its own run, and not %s in %s", show.List(provenance.NamesOf(unreached)), where),
		Fix:    words + " if it is meant for them too",
		Edits:  []Edit{edit},
	})
}

// wouldChange reports whether o lacks a value that the patch set, and that no patch of its own run chose.
func wouldChange(p *provenance.Patch, o *provenance.Object) bool {
	differs := false
	p.VisitEffects(func(_ *provenance.Object, _ int, effect stages.Effect) {
		differs = differs || effect.Deleted || slices.ContainsFunc(effect.Changes, func(change jsondoc.Change) bool {
			value, found := o.Value(change.Field)
			if !found {
				return change.Op == jsondoc.Add || change.Op == jsondoc.Replace
			}
			return change.Op != jsondoc.Move && !jsondoc.Equal(value, change.To) && o.Run().Step(o.SetBy(change.Field)).Patch == nil
		})
	})
	return differs
}

// patchDocuments parses the text of a patch. Text that does not parse has no documents.
func patchDocuments(use *stages.PatchUse) []*kyaml.Node {
	documents, _ := yamlpos.Documents(use.Text)
	return documents
}
