package findings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// findCause says why a patch matches nothing in any of its uses, and how to fix it.
//
// It tries the selector, one field at a time, on every object as it stood
// after every step of the run, and, if told to look everywhere, on the objects
// of the other runs and the files that the build left out. The nearest object gives the explanation.
func (a *analysis) findCause(uses []*provenance.Patch, everywhere bool) Finding {
	patch := uses[0]
	namesNothing := patch.Use().Target == nil && patch.Use().Missing == nil
	if namesNothing || isBlank(patch.Use()) {
		return Finding{Detail: "the patch is empty", Fix: "write the patch, or remove its entry"}
	}
	if patch.Use().Live {
		return Finding{
			Detail: "the cluster holds no such object, besides any that this Kustomization renders",
			Fix:    "correct the target", sluiceFix: `add "optional: true" if the object may be absent`,
		}
	}
	if target := patch.Use().Target; target != nil && target.Kind == "List" {
		return Finding{Detail: "kustomize unpacks a List before patches run", Fix: "target the kind of the List's items"}
	}
	s := selectorOf(patch.Use())
	var nearest *candidate
	for _, use := range uses {
		for _, c := range a.candidates(use, everywhere && use == patch) {
			if c.presence == below && reaches(patch, c.object.Run()) {
				continue // the patch's use in that run can reach the object
			}
			if c.presence == inOtherRun && isInComponent(patch.Step()) {
				continue // a component is meant for those that include it
			}
			c.measure(s)
			if nearest == nil || c.distance < nearest.distance {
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

// explain says where the candidate was and how it differed from the selector, with the edits that fix both.
func (c *candidate) explain(s selector) Finding {
	var reasons, actions []string
	edit := Edit{}
	editable := true
	if c.presence != inReach {
		why, action := c.explainPresence()
		reasons = append(reasons, why)
		actions = append(actions, action)
		editable = false
	}
	var reachWords string
	if c.presence == below && c.patch.Use().Spec && !isMadeByOperator(c.object.Run()) {
		edit, reachWords = reachEdit(c.patch, c.object.Run())
		editable = true
	}
	reach := maps.Clone(edit)
	for _, m := range c.mismatches {
		reasons = append(reasons, m.why)
	}
	actions = append(actions, c.fixSelector(s, edit)...)

	subject := c.timeline[c.now].String()
	if c.presence == inReach && c.patch.Use().MayMatchNothing() {
		subject += " (in " + c.patch.Run().Label() + ")"
	}
	finding := Finding{Detail: subject + " " + strings.Join(reasons, ". It also "), Fix: strings.Join(actions, " and ")}
	if editable {
		finding.Edits = append(finding.Edits, edit)
	}
	var ownFixes []string
	if reachWords != "" {
		ownFixes = append(ownFixes, strings.Join(append([]string{reachWords}, actions[1:]...), " and "))
	}
	if editable && c.matchesAfterNamespace(s) {
		reach["after"] = api.AfterNamespace
		finding.Edits = append(finding.Edits, reach)
		fields := `"after: namespace"`
		if c.presence == below {
			fields += ` and "recursive: true"`
		}
		ownFixes = append(ownFixes, "add "+fields+" to this patch")
	}
	finding.sluiceFix = strings.Join(ownFixes, ", or ")
	return finding
}

// fixSelector adds to edit the changes that make the selector match, and returns them in words.
func (c *candidate) fixSelector(s selector, edit Edit) (actions []string) {
	now := c.timeline[c.now]
	set := func(field, value string) {
		if _, done := edit[field]; done {
			return
		}
		edit[field] = value
		label := strings.TrimPrefix(field, "patch.")
		where := ""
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
			set("target."+m.field, m.fix)
		case m.field == groupField || m.field == versionField:
			set("patch.apiVersion", now.ID.ApiVersion())
		case m.field == kindField:
			set("patch.kind", m.fix)
		default:
			set("patch.metadata."+m.field, m.fix)
		}
	}
	// With its only narrow field gone, the target would select far more than was meant.
	dropped := slices.DeleteFunc(slices.Clone(c.mismatches), func(m mismatch) bool { return m.fix != "" })
	dropsPairs := slices.ContainsFunc(dropped, func(m mismatch) bool { return strings.HasSuffix(m.field, "Selector") })
	dropsAll := len(dropped) > 0 && len(dropped) == len(s.criteria)
	widens := dropsPairs || dropsAll
	if widens && !s.named && !s.has(nameField) {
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

// matchesAfterNamespace reports whether "after: namespace" alone would fix the patch.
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
