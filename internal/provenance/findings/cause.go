package findings

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// findCause says why a patch matches nothing in any of its uses, and what mends that.
//
// It tries the selector, one field at a time, on every object as it stood
// after every step of the run, and, if told to look everywhere, on the objects
// of the other runs and the files that the build left out. The nearest object tells the story.
func (a *analysis) findCause(uses []*provenance.Patch, everywhere bool) Finding {
	patch := uses[0]
	if patch.Use().Target == nil && patch.Use().Missing == nil || isBlank(patch.Use()) {
		return Finding{Detail: "the patch is empty", Fix: "write the patch, or remove its entry"}
	}
	if patch.Use().Live {
		return Finding{
			Detail: "the cluster holds no such object, besides any that this Kustomization renders",
			Fix:    `correct the target, or add "optional: true" if the object may be absent`,
		}
	}
	s := selectorOf(patch.Use())
	var nearest *candidate
	for _, use := range uses {
		for _, c := range a.candidates(use, everywhere && use == patch) {
			if c.presence == below && reaches(patch, c.object.Run()) {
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
	return !slices.ContainsFunc(patchDocuments(use), func(document *yaml.Node) bool { return len(document.Content) > 0 })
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
	if c.presence == inReach && c.patch.Use().MayIdle() {
		subject += " (in " + c.patch.Run().Label() + ")"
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
			set("patch.apiVersion", now.ID.ApiVersion())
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
		set("target.name", literal(now.ID.Name))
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
	use := c.patch.Use()
	waits := slices.ContainsFunc(c.mismatches, func(m mismatch) bool { return m.later != nil })
	hashed := slices.ContainsFunc(c.mismatches, func(m mismatch) bool { return m.later != nil && m.later.Kind == stages.StepHash })
	if !use.Spec || use.AfterNamespace || c.object == nil || c.object.Run().IsRelease() || !waits || hashed {
		return false
	}
	s.final = true
	return s.matches(c.timeline, c.object.TimelineIndex(patchTime(c.object.Run(), &stages.PatchUse{AfterNamespace: true})))
}

// explainPresence says why the patch could not see the object. It fills edit if one helps.
func (c *candidate) explainPresence(edit Edit) (why, action string) {
	switch c.presence {
	case deleted:
		by, _ := c.object.DeletedBy()
		return "has already been deleted, by " + provenance.DescribeStep(c.object.Run().Step(by)), "remove this patch, or the deletion"
	case notYet, outside:
		if c.object.Run().IsRelease() {
			return c.explainUnseen()
		}
		return c.explainOrder()
	case unbuilt:
		return c.explainUnbuilt()
	case below:
		why = "is rendered by the nested Kustomization " + c.object.Run().Name + ", and a patch stops at its own run"
		if c.object.Run().IsRelease() {
			why = "is chart output of " + c.object.Run().Label() + ", and a patch stops at its own run"
		}
		if c.patch.Use().Spec {
			reach, words := reachEdit(c.patch, c.object.Run())
			maps.Copy(edit, reach)
			return why, words
		}
	default:
		why = "is rendered by " + c.object.Run().Label() + ", not by " + c.patch.Run().Label()
	}
	if c.object.Run().Spec.Plain {
		return why, "move the patch to " + patchListOf(c.object.Run(), nil)
	}
	if c.object.Run().IsRelease() {
		return why, "move the patch to spec.postRenderers of " + stages.Where(c.object.Run().Spec.Origins[""].At, c.object.Run().Label())
	}
	return why, "move the patch to spec.patches of " + stages.Where(c.object.Run().Spec.Origins[""].At, c.object.Run().Name)
}

// explainOrder covers an object that another part of the same build brings.
func (c *candidate) explainOrder() (why, action string) {
	run := c.object.Run()
	patch, loader := c.patch.Step(), run.Step(c.object.CreatedBy())
	shared := 0
	for shared < min(len(patch.Within), len(loader.Within)) && patch.Within[shared] == loader.Within[shared] {
		shared++
	}
	bringer := provenance.DescribeStep(loader)
	if shared < len(loader.Within) {
		bringer = describeInclusion(loader.Within[shared])
	}
	action = "move the patch to " + patchListOf(run, patch.Within[:shared])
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

// patchListOf names the list of patches that belongs to the level at the end of within.
func patchListOf(r *provenance.Run, within []stages.Inclusion) string {
	dir := rootDir(r)
	if len(within) > 0 {
		dir = within[len(within)-1].Dir
	}
	if file := kustomizationIn(r, dir); file != "" {
		return file
	}
	if r.Spec.Plain {
		return "a kustomization.yaml in " + dir
	}
	return "spec.patches of " + r.Name
}

func (c *candidate) explainUnbuilt() (why, action string) {
	run := c.patch.Run()
	for dir := path.Dir(c.file); ; dir = path.Dir(dir) {
		if file := kustomizationIn(run, dir); file != "" && builds(run, dir) {
			return fmt.Sprintf("is in %s, which the build does not load", c.file), "list that file under resources in " + file
		}
		if dir == rootDir(run) || dir == "." {
			return fmt.Sprintf("is in %s, and a generated kustomization takes only .yaml and .yml files", c.file), "rename that file to end in .yaml"
		}
	}
}

// builds reports whether the kustomization in dir is part of the run.
func builds(r *provenance.Run, dir string) bool {
	return dir == rootDir(r) || slices.ContainsFunc(r.Steps(), func(step stages.Step) bool {
		return slices.ContainsFunc(step.Within, func(inclusion stages.Inclusion) bool { return inclusion.Dir == dir })
	})
}
