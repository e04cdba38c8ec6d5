package provenance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// inspectPatch looks for the ways in which a patch can match and still surprise.
func (a *analysis) inspectPatch(patch *Patch) {
	a.findMisspeltInPatch(patch)
	if len(patch.Matched) == 0 || patch.Verdict == Failed {
		return
	}
	a.findOverwrites(patch)
	a.findLosses(patch)
	a.findEmptyTarget(patch)
	a.findKindMismatch(patch)
	a.findUnreached(patch)
}

func (a *analysis) addForPatch(patch *Patch, finding Finding) {
	finding.Position = patch.step().At
	a.add(patch.run, finding)
}

// findOverwrites reports each later step that undoes what the patch set.
func (a *analysis) findOverwrites(patch *Patch) {
	undone := map[int][]string{}
	patch.effects(func(o *Object, step int, _ stages.Effect) {
		for _, w := range o.fold().overwrites {
			if w.patch == step && !slices.Contains(patch.steps, w.by) && !patch.run.steps[w.by].Rehearsed {
				undone[w.by] = append(undone[w.by], jsondoc.FieldName(w.pointer)+" of "+o.Name())
			}
		}
	})
	patch.findConfirmedThenOverwritten(undone)
	for _, by := range sortedKeys(undone) {
		later := &patch.run.steps[by]
		if layered(patch.step(), later) || later.Kind == stages.StepOwnerLabels {
			continue
		}
		finding := Finding{
			Code: stages.PatchOverridden, Severity: stages.Warning, Title: "a later step overwrites what this patch sets",
			Detail: fmt.Sprintf("%s runs afterwards, and sets %s", describe(later), mention(undone[by])),
			Fix:    "change " + describe(later) + " instead",
		}
		if later.Patch != nil && (patch.Verdict != Overridden || later.Patch.Injected || later.Patch.InheritedFrom != nil) && !isJSON6902Field(later) {
			finding.Severity = stages.Note // a rule and then its exception is a common way to write patches
		}
		if later.Kind == stages.StepPlugin {
			finding.Fix = "take it out of the patch, or ask whoever runs Sluice about " + describe(later)
		}
		if patch.use().Spec && !patch.use().AfterNamespace && later.Stage == stages.Namespace && (later.Patch == nil || !later.Patch.AfterNamespace) {
			finding.Fix += `, or add "after: namespace" to this patch`
			finding.Edits = []Edit{{"after": "namespace"}}
		}
		a.addForPatch(patch, finding)
	}
}

// findConfirmedThenOverwritten adds the values that the patch asks for and found
// in place, so that it changed nothing, and that a later transformer replaces.
func (p *Patch) findConfirmedThenOverwritten(undone map[int][]string) {
	step := p.steps[len(p.steps)-1]
	for _, id := range p.run.steps[step].Patch.Matched {
		o := p.run.known[id]
		for _, e := range o.events {
			later := &p.run.steps[e.step]
			if e.step <= step || later.Rehearsed || derives(later) || later.Patch != nil {
				continue
			}
			for _, change := range e.Changes {
				name := jsondoc.FieldName(change.Field) + " of " + o.Name()
				names := p.Type == stages.StrategicMerge && (change.Field == "/metadata/name" || change.Field == "/metadata/namespace")
				if change.Op == jsondoc.Replace && !names && !slices.Contains(undone[e.step], name) &&
					change.From != nil && jsondoc.Equal(decode(o.locate(change.Field, write{step: step, pointer: change.Field}).node), change.From) {
					undone[e.step] = append(undone[e.step], name)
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

func (a *analysis) findEmptyTarget(patch *Patch) {
	if target := patch.use().Target; target == nil || *target != (kustomize.Selector{}) {
		return
	}
	kind, name := patch.subject()
	others := slices.DeleteFunc(patch.matched(), func(o *Object) bool { return o.first().id.Kind == kind && o.first().id.Name == name })
	if len(others) == 0 {
		return
	}
	finding := Finding{
		Code: stages.PatchSelectsEverything, Severity: stages.Warning, Title: "an empty target selects every object", Target: patch.Target,
		Detail: "the patch also lands on " + mention(namesOf(others)),
		Fix:    "remove target, so that the patch goes to the object that it names",
		Edits:  []Edit{{"target": ""}},
	}
	deletes := slices.ContainsFunc(patch.Changes, func(change Change) bool { return change.Field == "" })
	if deletes {
		finding.Detail = "the patch also deletes " + mention(namesOf(others))
	}
	if len(others) == len(patch.matched()) { // it names none of them, so all may be what it means
		finding.Detail = strings.Replace(finding.Detail, " also", "", 1)
		finding.Fix, finding.Edits = `say what it is for in target; "name: .*" says that it is for all`, []Edit{{"target.name": ".*"}}
		if !deletes {
			finding.Severity = stages.Note
		}
	}
	a.addForPatch(patch, finding)
}

// subject returns the kind and name in the body of a strategic merge patch with a target.
func (p *Patch) subject() (kind, name string) {
	if document := p.body(); document != nil {
		return yamlpos.Text(document, "kind"), yamlpos.Text(document, "metadata", "name")
	}
	return "", ""
}

func (p *Patch) body() *kyaml.Node {
	documents := parseSource(p.use().Text).documents
	if i := slices.IndexFunc(documents, func(document *kyaml.Node) bool { return document.Kind == kyaml.MappingNode }); i >= 0 {
		return documents[i]
	}
	return nil
}

func (a *analysis) findKindMismatch(patch *Patch) {
	target := patch.use().Target
	kind, _ := patch.subject()
	if target == nil || *target == (kustomize.Selector{}) || !a.isRealKind(patch, kind) {
		return
	}
	var others []*Object
	patch.effects(func(o *Object, step int, _ stages.Effect) {
		if o.identityAt(step).id.Kind != kind {
			others = append(others, o)
		}
	})
	if len(others) == 0 {
		return
	}
	finding := Finding{
		Code: stages.PatchKindMismatch, Severity: stages.Warning, Title: "patch lands on another kind than it names", Target: patch.Target,
		Detail: fmt.Sprintf("its body is a %s, but only the target counts, and that selects %s", kind, mention(namesOf(others))),
		Fix:    fmt.Sprintf("set target.kind to \"%s\"", kind),
		Edits:  []Edit{{"target.kind": kind}},
	}
	if strings.Contains(target.Kind, "|") || strings.Contains(target.Kind, "*") {
		finding.Severity = stages.Note // the target names several kinds on purpose
	}
	if len(namesOf(others)) == len(patch.Matched) {
		finding.Fix, finding.Edits = "correct the target, or the kind in the patch", nil
	}
	a.addForPatch(patch, finding)
}

// isRealKind tells a kind from the placeholders that targeted patches often carry.
func (a *analysis) isRealKind(patch *Patch, kind string) bool {
	if kind == "" {
		return false
	}
	apiVersion := yamlpos.Text(patch.body(), "apiVersion")
	release := schemalock.Share()
	_, builtIn := openapi.IsNamespaceScoped(kyaml.TypeMeta{APIVersion: apiVersion, Kind: kind})
	release()
	return builtIn || slices.ContainsFunc(patch.run.known, func(o *Object) bool { return o.first().id.Kind == kind }) ||
		strings.Contains(apiVersion, ".toolkit.fluxcd.io/") && kind[0] >= 'A' && kind[0] <= 'Z'
}

// findUnreached reports objects of nested Kustomizations and charts that the patch would have changed.
func (a *analysis) findUnreached(patch *Patch) {
	use := patch.use()
	if !use.Spec || use.Live || use.Target == nil || len(patch.Changes) == 0 {
		return
	}
	var unreached []*Object
	s := selectorOf(use)
	for _, run := range a.runs {
		if !run.descendsFrom(patch.run) || patch.reaches(run) || slices.ContainsFunc(a.shared[patch.key()], func(p *Patch) bool { return p.run == run }) {
			continue
		}
		for _, o := range run.final {
			if !o.IsChartCRD() && s.matches(o.timeline(), o.indexAt(run.patchTime(use))) && patch.wouldChange(o) {
				unreached = append(unreached, o)
			}
		}
	}
	if len(unreached) == 0 {
		return
	}
	run := unreached[0].run
	unreached = slices.DeleteFunc(unreached, func(o *Object) bool { return o.run.Kind != run.Kind })
	where := "nested Kustomizations such as " + run.Name
	if run.IsRelease() {
		where = "charts such as that of " + run.Label()
	}
	edit, words := patch.reachEdit(run)
	a.addForPatch(patch, Finding{
		Code: stages.PatchStopsAbove, Severity: stages.Warning, Title: "patch stops above objects that would match", Target: patch.Target,
		Detail: fmt.Sprintf("a patch reaches only its own run, and not %s in %s", mention(namesOf(unreached)), where),
		Fix:    words + " if it is meant for them too",
		Edits:  []Edit{edit},
	})
}

// wouldChange reports whether o lacks a value that the patch set, and that no patch of its own run chose.
func (p *Patch) wouldChange(o *Object) bool {
	differs := false
	p.effects(func(_ *Object, _ int, effect stages.Effect) {
		differs = differs || effect.Deleted || slices.ContainsFunc(effect.Changes, func(change jsondoc.Change) bool {
			f := o.fold().root.at(change.Field)
			if f == nil {
				return change.Op == jsondoc.Add || change.Op == jsondoc.Replace
			}
			return change.Op != jsondoc.Move && !jsondoc.Equal(f.value(), change.To) && o.run.steps[o.author(f).step].Patch == nil
		})
	})
	return differs
}
