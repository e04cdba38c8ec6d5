package provenance

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

// findCause says why a patch matches nothing in any of its uses, and what mends that.
//
// It tries the selector, one field at a time, on every object as it stood
// after every step of the run, and, if told to look everywhere, on the objects
// of the other runs and the files that the build left out. The nearest object tells the story.
func (a *analysis) findCause(uses []*Patch, everywhere bool) Finding {
	patch := uses[0]
	if patch.use().Target == nil && patch.use().Missing == nil || isBlank(patch.use()) {
		return Finding{Detail: "the patch is empty", Fix: "write the patch, or remove its entry"}
	}
	if patch.use().Live {
		return Finding{
			Detail: "the cluster holds no such object, besides any that this Kustomization renders",
			Fix:    `correct the target, or add "optional: true" if the object may be absent`,
		}
	}
	s := selectorOf(patch.use())
	var nearest *candidate
	for _, use := range uses {
		for _, c := range a.candidates(use, everywhere && use == patch) {
			if c.presence == below && patch.reaches(c.object.run) {
				continue // the use in that run has it in reach
			}
			if c.measure(s); nearest == nil || c.distance < nearest.distance {
				nearest = &c
			}
		}
	}
	if nearest == nil {
		return a.explainAbsence(uses, s, nil)
	}
	var finding Finding
	if nearest.distance >= unrelated {
		finding = a.explainAbsence(uses, s, nearest)
	} else {
		finding = nearest.explain(s)
	}
	finding.quotes = nearest.object
	return finding
}

func isBlank(use *stages.PatchUse) bool {
	return !slices.ContainsFunc(parseSource(use.Text).documents, func(document *yaml.Node) bool { return len(document.Content) > 0 })
}

// explain tells the candidate's story: where it was, how it differed, and the edits that mend both.
func (c *candidate) explain(s selector) Finding {
	var reasons, actions []string
	edit, mechanical := Edit{}, true
	if c.presence != inReach {
		why, action := c.explainPresence(edit)
		reasons, actions, mechanical = append(reasons, why), append(actions, action), len(edit) > 0
	}
	reach := maps.Clone(edit)
	for _, m := range c.mismatches {
		reasons = append(reasons, m.why)
	}
	actions = append(actions, c.mendSelector(s, edit)...)

	subject := c.timeline[c.now].String()
	if c.presence == inReach && c.patch.use().MayIdle() {
		subject += " (in " + c.patch.run.Label() + ")"
	}
	finding := Finding{Detail: subject + " " + strings.Join(reasons, ". It also "), Fix: strings.Join(actions, " and ")}
	if mechanical {
		finding.Edits = append(finding.Edits, edit)
	}
	if mechanical && c.matchesAfterNamespace(s) {
		reach["after"] = api.AfterNamespace
		finding.Edits = append(finding.Edits, reach)
		finding.Fix += `, or add "after: namespace"`
		if c.presence == below {
			finding.Fix += ` and "recursive: true"`
		}
		finding.Fix += " to this patch"
	}
	return finding
}

// mendSelector adds to edit what makes the selector match, and says it in words.
func (c *candidate) mendSelector(s selector, edit Edit) (actions []string) {
	now := c.timeline[c.now]
	set := func(field, value string) {
		if _, done := edit[field]; done {
			return
		}
		edit[field] = value
		label, where := strings.TrimPrefix(field, "patch."), ""
		if label != field {
			where = " in the patch"
		}
		if value == "" {
			actions = append(actions, "remove "+label+where)
		} else {
			actions = append(actions, fmt.Sprintf("set %s%s to %s", label, where, quoted(value)))
		}
	}
	for _, m := range c.mismatches {
		switch {
		case !s.named:
			set("target."+m.field, m.mend)
		case m.field == groupField || m.field == versionField:
			set("patch.apiVersion", now.id.ApiVersion())
		case m.field == kindField:
			set("patch.kind", m.mend)
		default:
			set("patch.metadata."+m.field, m.mend)
		}
	}
	// With its only narrow field gone, the target would select far more than was meant.
	dropped := slices.DeleteFunc(slices.Clone(c.mismatches), func(m mismatch) bool { return m.mend != "" })
	dropsPairs := slices.ContainsFunc(dropped, func(m mismatch) bool { return strings.HasSuffix(m.field, "Selector") })
	if !s.named && !s.has(nameField) && (dropsPairs || len(dropped) > 0 && len(dropped) == len(s.criteria)) {
		set("target.name", literal(now.id.Name))
	}
	return actions
}

// quoted writes value so that it can be pasted into YAML.
func quoted(value string) string {
	if strings.ContainsAny(value, `\"`) {
		return "'" + strings.ReplaceAll(value, "'", "''") + "'"
	}
	return `"` + value + `"`
}

// matchesAfterNamespace reports whether "after: namespace" alone would mend the patch.
func (c *candidate) matchesAfterNamespace(s selector) bool {
	use := c.patch.use()
	waits := slices.ContainsFunc(c.mismatches, func(m mismatch) bool { return m.later != nil })
	hashed := slices.ContainsFunc(c.mismatches, func(m mismatch) bool { return m.later != nil && m.later.Kind == stages.StepHash })
	if !use.Spec || use.AfterNamespace || c.object == nil || c.object.run.IsRelease() || !waits || hashed {
		return false
	}
	s.final = true
	return s.matches(c.timeline, c.object.indexAt(c.object.run.patchTime(&stages.PatchUse{AfterNamespace: true})))
}

// explainPresence says why the patch could not see the object. It fills edit if one helps.
func (c *candidate) explainPresence(edit Edit) (why, action string) {
	switch c.presence {
	case deleted:
		by, _ := c.object.deletedBy()
		return "has already been deleted, by " + describe(&c.object.run.steps[by]), "remove this patch, or the deletion"
	case notYet, outside:
		if c.object.run.IsRelease() {
			return c.explainUnseen()
		}
		return c.explainOrder()
	case unbuilt:
		return c.explainUnbuilt()
	case below:
		why = "is rendered by the nested Kustomization " + c.object.run.Name + ", and a patch stops at its own run"
		if c.object.run.IsRelease() {
			why = "is chart output of " + c.object.run.Label() + ", and a patch stops at its own run"
		}
		if c.patch.use().Spec {
			reach, words := c.patch.reachEdit(c.object.run)
			maps.Copy(edit, reach)
			return why, words
		}
	default:
		why = "is rendered by " + c.object.run.Label() + ", not by " + c.patch.run.Label()
	}
	if c.object.run.Spec.Plain {
		return why, "move the patch to " + c.object.run.holder(nil)
	}
	if c.object.run.IsRelease() {
		return why, "move the patch to spec.postRenderers of " + stages.Where(c.object.run.Spec.Origins[""].At, c.object.run.Label())
	}
	return why, "move the patch to spec.patches of " + stages.Where(c.object.run.Spec.Origins[""].At, c.object.run.Name)
}

// explainOrder covers an object that another part of the same build brings.
func (c *candidate) explainOrder() (why, action string) {
	run := c.object.run
	patch, loader := c.patch.step(), &run.steps[c.object.created()]
	shared := 0
	for shared < min(len(patch.Within), len(loader.Within)) && patch.Within[shared] == loader.Within[shared] {
		shared++
	}
	bringer := describe(loader)
	if shared < len(loader.Within) {
		bringer = describeInclusion(loader.Within[shared])
	}
	action = "move the patch to " + run.holder(patch.Within[:shared])
	if shared == len(patch.Within) {
		return "enters the build only after this patch, with " + bringer, action
	}
	own := patch.Within[shared]
	if c.presence == outside || !own.Component {
		return fmt.Sprintf("comes from %s, and a patch in %s sees only what that loads", bringer, describeInclusion(patch.Within[len(patch.Within)-1])), action
	}
	if shared < len(loader.Within) && len(patch.Within) == shared+1 {
		action = fmt.Sprintf("list %s before %s, or %s", loader.Within[shared].Dir, own.Dir, action)
	}
	return fmt.Sprintf("enters the build with %s, which runs after %s", bringer, describeInclusion(own)), action
}

func describeInclusion(inclusion stages.Inclusion) string {
	if inclusion.Component {
		return stages.Where(inclusion.At, "the component "+inclusion.Dir)
	}
	return stages.Where(inclusion.At, "the base "+inclusion.Dir)
}

// holder names the list of patches that belongs to the level at the end of within.
func (r *Run) holder(within []stages.Inclusion) string {
	dir := r.dir()
	if len(within) > 0 {
		dir = within[len(within)-1].Dir
	}
	if file := r.kustomizationIn(dir); file != "" {
		return file
	}
	if r.Spec.Plain {
		return "a kustomization.yaml in " + dir
	}
	return "spec.patches of " + r.Name
}

func (c *candidate) explainUnbuilt() (why, action string) {
	run := c.patch.run
	for dir := path.Dir(c.file); ; dir = path.Dir(dir) {
		if file := run.kustomizationIn(dir); file != "" && run.builds(dir) {
			return fmt.Sprintf("is in %s, which the build does not load", c.file), "list that file under resources in " + file
		}
		if dir == run.dir() || dir == "." {
			return fmt.Sprintf("is in %s, and a generated kustomization takes only .yaml and .yml files", c.file), "rename that file to end in .yaml"
		}
	}
}

// builds reports whether the kustomization in dir is part of the run.
func (r *Run) builds(dir string) bool {
	return dir == r.dir() || slices.ContainsFunc(r.steps, func(step stages.Step) bool {
		return slices.ContainsFunc(step.Within, func(inclusion stages.Inclusion) bool { return inclusion.Dir == dir })
	})
}
