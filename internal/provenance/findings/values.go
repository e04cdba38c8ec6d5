package findings

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const (
	valueOverridden       stages.Code = "value-overridden"
	valueNullSwallowed    stages.Code = "value-null-swallowed"
	valueNumberChanged    stages.Code = "value-number-changed"
	valueMistyped         stages.Code = "value-mistyped"
	valuesDefaultsDropped stages.Code = "values-defaults-dropped"
)

// inlineValues is the [stages.Value.Layer] of a HelmRelease's own values.
const inlineValues = "spec.values"

// valuesBelow returns the supplied values at and below a JSON pointer.
func valuesBelow(run *provenance.Run, pointer string) []stages.Value {
	return slices.DeleteFunc(slices.Clone(run.SuppliedValues()), func(value stages.Value) bool { return !strings.HasPrefix(value.Path+"/", pointer+"/") })
}

// findOverriddenValues reports what an entry of spec.valuesFrom sets in vain. To override a single value is what a later entry is for.
func (a *analysis) findOverriddenValues(run *provenance.Run) {
	for _, text := range run.ValuesTexts() {
		reference := run.Spec.Release.Spec.ValuesFrom[text.Index]
		var own map[string]any
		if reference.TargetPath != "" || sigsyaml.Unmarshal([]byte(text.Text), &own) != nil {
			continue
		}
		layer := fmt.Sprintf("spec.valuesFrom[%d]", text.Index)
		source := fmt.Sprintf("%s (%s/%s)", layer, reference.Kind, reference.Name)
		visitSettings("", own, func(pointer string, value any) {
			winners := valuesBelow(run, pointer)
			if len(winners) == 0 || strings.HasPrefix(winners[0].Layer, layer) || isSameSetting(pointer, value, winners) {
				return
			}
			winner := winners[0]
			finding := Finding{Code: valueOverridden, Severity: stages.Note, Position: winner.At, Title: "a value is overridden"}
			if entries, isList := value.([]any); isList && len(entries) > 0 {
				finding.Detail = fmt.Sprintf("%s replaces the whole list %s of %s, since lists are not merged", winner.Layer, jsondoc.FieldName(pointer), source)
				finding.Fix = "repeat the entries that should stay, or keep the list in one place"
			} else if winner.Layer == inlineValues {
				finding.Detail = fmt.Sprintf("%s sets %s in vain: spec.values sets it too, and wins", source, jsondoc.FieldName(pointer))
				finding.Fix = "remove it from one of them"
			} else {
				return
			}
			a.add(run, finding)
		})
	}
}

// visitSettings visits each value that is merged as a whole: a scalar or a list.
func visitSettings(pointer string, fields map[string]any, visit func(pointer string, value any)) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if inner, isMap := fields[key].(map[string]any); isMap {
			visitSettings(jsondoc.JoinPointer(pointer, key), inner, visit)
		} else {
			visit(jsondoc.JoinPointer(pointer, key), fields[key])
		}
	}
}

func isSameSetting(pointer string, value any, final []stages.Value) bool {
	return !slices.ContainsFunc(final, func(leaf stages.Value) bool {
		own, found := jsondoc.ValueAt(value, strings.TrimPrefix(leaf.Path, pointer))
		return !found || show.JSON(own) != show.JSON(leaf.Value)
	})
}

// findSwallowedNulls reports a null that a strategic merge patch was meant to pass to Helm, to remove a chart's default.
func (a *analysis) findSwallowedNulls(patch *provenance.Patch) {
	if patch.Use().Type != stages.StrategicMerge || patch.Step().Decrypted {
		return
	}
	for _, step := range patch.Steps() {
		for _, id := range patch.Run().Step(step).Patch.Matched {
			o := patch.Run().AllObjects()[id]
			if o.Final == nil || !kubeobj.IsHelmRelease(o.Final) {
				continue
			}
			written, _ := jsondoc.ValueAt(o.MergePatch(step), "/spec/values")
			values, _ := written.(map[string]any)
			visitSettings("/spec/values", values, func(pointer string, value any) {
				if value != nil || o.Has(pointer) || !isWrittenAsNull(patch, pointer) {
					return
				}
				if _, deletes := jsondoc.ValueAt(o.DocumentBefore(step), pointer); !deletes {
					a.addForPatch(patch, Finding{
						Code: valueNullSwallowed, Severity: stages.Warning, Title: "a null does not reach the chart",
						Detail: fmt.Sprintf("null in a strategic merge patch deletes %s, which %s does not have, so the chart's default stays", jsondoc.FieldName(pointer), o.Name()),
						Fix:    "use a JSON patch that adds " + pointer + " with the value null",
					})
				}
			})
		}
	}
}

// isWrittenAsNull is false of a key that was merely left blank.
func isWrittenAsNull(patch *provenance.Patch, pointer string) bool {
	return slices.ContainsFunc(patchDocuments(patch.Use()), func(document *yaml.Node) bool {
		node := nodeAt(document, pointer)
		return node != nil && node.Value != ""
	})
}

var trailingZero = regexp.MustCompile(`:\s+(\d+\.\d*0)\s*(?:$|[#,}])`)

// findChangedNumbers reports a number that was meant as text, such as a tag, and that comes out in another form.
func (a *analysis) findChangedNumbers(run *provenance.Run) {
	output := sync.OnceValue(func() string { return show.JSON(run.Objects) })
	for _, value := range run.SuppliedValues() {
		number, err := strconv.ParseFloat(show.JSON(value.Value), 64) // as Helm reads every number
		if err != nil || value.Secret {
			continue
		}
		printed := fmt.Sprint(number)
		written := trailingZero.FindStringSubmatch(a.lineAt(run.Absolute(value.At)))
		key := strings.ToLower(path.Base(value.Path))
		isVersion := strings.HasSuffix(key, "tag") || strings.HasSuffix(key, "version")
		losesZero := written != nil && isVersion && strings.HasPrefix(written[1], printed)
		if !losesZero && !strings.Contains(printed, "e+") {
			continue
		}
		if a.mayLookAt(run, valueNumberChanged) && strings.Contains(output(), printed) {
			a.add(run, Finding{
				Code: valueNumberChanged, Severity: stages.Warning, Position: value.At, Title: "a number loses its form",
				Detail: fmt.Sprintf("%s is a number, and the chart prints it as %s", jsondoc.FieldName(value.Path), printed), Fix: "put it in quotes",
			})
		}
	}
}

// findDroppedDefaults reports valuesFiles that leave out the chart's own values.yaml.
func (a *analysis) findDroppedDefaults(run *provenance.Run) {
	files := run.Tree().ValuesFiles
	for _, file := range files {
		if path.Base(file.Path) == "values.yaml" {
			return
		}
	}
	if len(files) == 0 {
		return
	}
	finding := Finding{
		Code: valuesDefaultsDropped, Severity: stages.Note, Title: "the chart's defaults are dropped",
		Position: cmp.Or(run.Spec.Origins["/spec/chart"].At, run.Spec.Origins[""].At),
		Detail:   "valuesFiles takes the place of the chart's values.yaml, so the chart has none of the defaults in that file",
		Fix:      "list " + path.Join(run.Spec.Release.Folder, "values.yaml") + " first in valuesFiles",
	}
	if run.Error != "" {
		finding.Severity = stages.Warning
	}
	a.add(run, finding)
}

var fieldOfScalar = regexp.MustCompile(`at <\$?\.Values((?:\.\w+)+)>: can't evaluate field (\w+)`)

// findMistypedValue explains a template that has failed because it looked for a key in a value that is no map.
func (a *analysis) findMistypedValue(run *provenance.Run) {
	match := fieldOfScalar.FindStringSubmatch(run.Error)
	if match == nil {
		return
	}
	outer, _, _ := strings.Cut(match[1]+".", "."+match[2]+".")
	pointer := strings.ReplaceAll(outer, ".", "/")
	at := run.Spec.Origins["/spec/values"+pointer].At
	a.add(run, Finding{
		Code: valueMistyped, Severity: stages.Warning, Position: cmp.Or(at, run.Spec.Origins["/spec/values"].At, run.Spec.Origins[""].At), Title: "a value is not a map",
		Detail: fmt.Sprintf("the chart reads %s, but %s is set to a single value or a list", match[1][1:], jsondoc.FieldName(pointer)),
		Fix:    fmt.Sprintf("make %s a map, with keys such as %s", jsondoc.FieldName(pointer), match[2]),
	})
}
