package findings

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/utils"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
)

const replacementUnmatched stages.Code = "replacement-unmatched"

// replacementsOf returns what an entry of replacements stands for. It may name a file with one or several.
func replacementsOf(run *provenance.Run, step *stages.Step) []types.Replacement {
	entry, _ := entryOf[types.ReplacementField](run, step)
	replacements := []types.Replacement{entry.Replacement}
	if file := path.Join(path.Dir(step.At.Path()), entry.Path); entry.Path != "" && len(run.Documents(file)) > 0 {
		written := []byte(show.JSON(run.Documents(file)[0]))
		if json.Unmarshal(written, &replacements[0]) != nil {
			_ = json.Unmarshal(written, &replacements) // the run has read it
		}
	}
	return replacements
}

func targetsOf(run *provenance.Run, step *stages.Step) (targets []*types.TargetSelector) {
	for _, replacement := range replacementsOf(run, step) {
		targets = append(targets, replacement.Targets...)
	}
	return slices.DeleteFunc(targets, func(target *types.TargetSelector) bool { return target == nil || target.Select == nil })
}

// selectedBy goes by an object's present and earlier names, as kustomize does. It ignores labels, and so may return too many.
func selectedBy(target *types.TargetSelector, run *provenance.Run, index int) []*provenance.Object {
	selector, err := types.NewTargetSelectorRegex(target)
	return slices.DeleteFunc(objectsSeenBy(run, index), func(o *provenance.Object) bool {
		return err == nil && !slices.ContainsFunc(o.Timeline()[:o.TimelineIndex(index)+1], func(then provenance.Identity) bool { return selector.Selects(then.ID) })
	})
}

// judgeReplacement returns a finding for an entry of replacements if one of its targets selects nothing.
func judgeReplacement(run *provenance.Run, index int) (finding Finding, isUnmatched bool) {
	step := run.Step(index)
	for _, target := range targetsOf(run, step) {
		if len(selectedBy(target, run, index)) > 0 {
			continue
		}
		want := target.Select
		finding = Finding{
			Code: replacementUnmatched, Title: "a target of replacements selects nothing", Fix: "correct select, or remove the target",
			Detail: fmt.Sprintf("%s selects %s, and the build has no such object", step.Field, strings.TrimSpace(want.Kind+" "+want.Name)),
		}
		for _, o := range objectsSeenBy(run, index) {
			id := o.IdentityAt(index).ID
			isSameKind := want.Kind == "" || spelling.Near(want.Kind, id.Kind)
			switch {
			case !isSameKind:
				continue
			case strings.ContainsAny(want.Name, "*?") && matchesAsGlob(want.Name, id.Name):
				finding.Detail += fmt.Sprintf(". It would select %s as a glob, but name is a regular expression", o.Name())
				finding.Fix = "set name to " + strings.NewReplacer("*", ".*", "?", ".").Replace(want.Name)
			case want.Name == "" || spelling.Near(want.Name, id.Name):
				finding.Detail += fmt.Sprintf(". The nearest is %s, in %s", o.IdentityAt(index), id.ApiVersion())
			default:
				continue
			}
			finding.Severity = stages.Warning
			break
		}
		return finding, true
	}
	return finding, false
}

func explainFailedReplacement(run *provenance.Run, index int) (why, fix string) {
	for _, replacement := range replacementsOf(run, run.Step(index)) {
		if slices.Contains(replacement.Targets, nil) {
			return "an entry of its targets is empty", "remove the dash that has nothing after it"
		}
		if replacement.Source != nil && strings.Contains(run.Error, replacement.Source.ResId.String()) {
			if why, fix = explainFailedSource(run, index, replacement.Source); why != "" {
				return why, fix
			}
		}
	}
	return explainMissingField(run, index)
}

// explainFailedSource says why a replacement's source is not exactly one object.
func explainFailedSource(run *provenance.Run, index int, source *types.SourceSelector) (why, fix string) {
	seen := objectsSeenBy(run, index)
	selected := slices.DeleteFunc(slices.Clone(seen), func(o *provenance.Object) bool {
		return !slices.ContainsFunc(o.Timeline()[:o.TimelineIndex(index)+1], func(then provenance.Identity) bool { return then.ID.IsSelectedBy(source.ResId) })
	})
	wanted := strings.TrimSpace(source.Kind + " " + source.Name)
	if len(selected) > 1 {
		return fmt.Sprintf("its source %s must be one object, and selects %s", wanted, show.List(provenance.NamesOf(selected))), "give the source a name and a namespace"
	}
	if len(selected) == 1 {
		return "", ""
	}
	why = fmt.Sprintf("its source is %s, and the build has no such object", wanted)
	for _, o := range seen {
		id := o.IdentityAt(index).ID
		if spelling.Near(cmp.Or(source.Kind, id.Kind), id.Kind) && spelling.Near(cmp.Or(source.Name, id.Name), id.Name) {
			return fmt.Sprintf("%s. The nearest is %s, in %s", why, o.IdentityAt(index), id.ApiVersion()), "correct the source"
		}
	}
	return why, "correct the source, or load that object in this kustomization"
}

// explainMissingField names the objects that lack a field which an entry of replacements is to set.
func explainMissingField(run *provenance.Run, index int) (why, fix string) {
	for _, target := range targetsOf(run, run.Step(index)) {
		for _, field := range target.FieldPaths {
			if !strings.Contains(run.Error, fmt.Sprintf("%q", field)) {
				continue
			}
			lacking := slices.DeleteFunc(selectedBy(target, run, index), func(o *provenance.Object) bool { return hasField(o.DocumentBefore(index), field) })
			if len(lacking) > 0 {
				return fmt.Sprintf("there is no %s in %s", field, show.List(provenance.NamesOf(lacking))), "narrow select, add a reject, or set options.create"
			}
		}
	}
	return "", ""
}

func hasField(document map[string]any, field string) bool {
	node, err := kyaml.ConvertJSONToYamlNode(show.JSON(document))
	if err == nil {
		node, err = node.Pipe(&kyaml.PathMatcher{Path: utils.SmarterPathSplitter(field, ".")})
	}
	return err == nil && node != nil && len(node.Content()) > 0
}
