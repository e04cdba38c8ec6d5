package findings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/chartreads"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const valueUnread stages.Code = "value-unread"

// chartValues is what a chart offers to be set.
type chartValues struct {
	chart *chart.Chart
	reads *chartreads.Reads
}

// findUnreadValues reports the values that no template of the chart can read.
func (a *analysis) findUnreadValues(run *provenance.Run) {
	supplied := run.SuppliedValues()
	if !run.Complete() || len(supplied) == 0 || !a.mayParseChart(run) {
		return
	}
	values, err := a.valuesOf(run, supplied)
	if err != nil {
		return // the run has loaded the same files
	}
	reported := map[string]bool{}
	for _, value := range supplied {
		path := values.unreadPart(jsondoc.SplitPointer(value.Path))
		if path == nil || reported[pointerTo(path)] || value.Layer == "valuesFiles" || values.mayFillEmptyMap(run, path) {
			continue
		}
		reported[pointerTo(path)] = true
		if a.mayLookAt(run, valueUnread) {
			a.add(run, values.unreadFinding(value, path))
		}
	}
}

// chartKey is equal for the releases that have the same [chartValues].
type chartKey struct {
	// tree is the digest of the chart's files, and templates lists the supplied values that tpl may run.
	tree, templates string
}

// knownCharts is how many charts an analysis keeps parsed.
const knownCharts = 32

// valuesOf parses a chart once for all its releases.
func (a *analysis) valuesOf(run *provenance.Run, supplied []stages.Value) (chartValues, error) {
	var templates []string
	for _, value := range supplied {
		if text, isText := value.Value.(string); isText && chartreads.IsTemplate(text) {
			templates = append(templates, text)
		}
	}
	key := chartKey{tree: run.TreeDigest(), templates: fmt.Sprintf("%q", templates)}
	cached, _ := a.charts.Get(key)
	if values, found := cached.(chartValues); found {
		return values, nil
	}
	loaded, err := run.LoadChart()
	if err != nil {
		return chartValues{}, err
	}
	values := chartValues{chart: loaded, reads: chartreads.Of(loaded, templates)}
	a.charts.Add(key, values)
	return values, nil
}

// unreadFinding is for a value whose path starts with unread.
func (v chartValues) unreadFinding(value stages.Value, unread []string) Finding {
	finding := Finding{Code: valueUnread, Severity: stages.Warning, Position: value.At, Title: "the chart does not read a value"}
	name := jsondoc.FieldName(pointerTo(unread))
	finding.Fix = v.suggest(unread, jsondoc.SplitPointer(value.Path))
	if value.Secret && value.Layer != inlineValues { // a key may be a secret too, or a part of one that a stray colon has split
		parent := unread[:len(unread)-1]
		name = fmt.Sprintf("a secret key from %s, in %s", value.Layer, cmp.Or(jsondoc.FieldName(pointerTo(parent)), "the top level"))
		finding.Fix = ""
		if meant := spelling.Nearest(unread[len(parent)], v.keysAt(parent)); meant != "" {
			finding.Fix = "rename the key to " + meant
		}
	}
	finding.Detail = fmt.Sprintf("nothing in the chart %s reads %s", v.chart.Name(), name)
	// The chart's own values.yaml may offer it, and other charts may share a ConfigMap.
	_, isOffered := v.defaultAt(unread)
	mayBeShared := finding.Fix == "" && value.Layer != inlineValues
	if isOffered || mayBeShared {
		finding.Severity = stages.Note
	}
	if isOffered {
		finding.Detail += ", though its values.yaml has that key"
		finding.Fix = ""
	}
	finding.Fix = cmp.Or(finding.Fix, "remove it, or look up its name in the chart's values.yaml")
	return finding
}

// unreadPart returns the shortest start of path that no template reaches, or nil. It passes over a key that only holds YAML anchors.
func (v chartValues) unreadPart(path []string) []string {
	for i, key := range path {
		if v.reads.At(path[:i+1]) != nil {
			continue
		}
		if strings.HasPrefix(key, "x-") || strings.HasPrefix(key, ".") || strings.HasPrefix(key, "_") {
			return nil
		}
		return path[:i+1]
	}
	return nil
}

// mayFillEmptyMap reports whether an unread key may be all that keeps a map from being empty, where a template asks for that.
func (v chartValues) mayFillEmptyMap(run *provenance.Run, path []string) bool {
	parent := path[:len(path)-1]
	defaults, _ := v.defaultAt(parent)
	fields, _ := defaults.(map[string]any)
	hasReadSibling := slices.ContainsFunc(valuesBelow(run, pointerTo(parent)), func(sibling stages.Value) bool {
		return sibling.Value != nil && v.reads.At(jsondoc.SplitPointer(sibling.Path)[:len(path)]) != nil
	})
	return v.reads.At(parent).IsTested() && len(fields) == 0 && !hasReadSibling
}

// defaultAt looks into the values.yaml of the chart, and then into that of a subchart.
func (v chartValues) defaultAt(path []string) (value any, found bool) {
	value, found = jsondoc.ValueAt(v.chart.Values, pointerTo(path))
	for _, subchart := range v.chart.Dependencies() {
		if !found && len(path) > 0 && slices.Contains(chartreads.NamesOf(v.chart, subchart), path[0]) {
			value, found = chartValues{chart: subchart}.defaultAt(path[1:])
		}
	}
	return value, found
}

// keysAt returns the keys inside a value that the chart reads.
func (v chartValues) keysAt(path []string) []string {
	reads := v.reads.At(path)
	if reads == nil {
		return nil
	}
	defaults, _ := v.defaultAt(path)
	fields, _ := defaults.(map[string]any)
	offered := slices.DeleteFunc(slices.Collect(maps.Keys(fields)), func(key string) bool { return reads.At([]string{key}) == nil })
	return slices.Compact(slices.Sorted(slices.Values(append(offered, reads.Keys()...))))
}

// suggest returns the edit that would make the chart read the unread start of a value's path, or "".
func (v chartValues) suggest(unread, whole []string) string {
	parent := unread[:len(unread)-1]
	key := unread[len(unread)-1]
	if nested := slices.Concat(parent, strings.Split(key, ".")); strings.Contains(key, ".") && v.reads.At(nested) != nil {
		return fmt.Sprintf("%s is one key with a dot in its name; nest each part under the one before", key)
	}
	for _, subchart := range v.chart.Dependencies() {
		if len(parent) == 0 && subchart.Name() == key {
			return fmt.Sprintf("the dependency %s has an alias; put its values under %s", key, strings.Join(chartreads.NamesOf(v.chart, subchart), " or "))
		}
	}
	siblings := v.keysAt(parent)
	if meant := spelling.Nearest(key, siblings); meant != "" {
		return "rename the key to " + meant
	}
	if place, found := v.placeOf(whole[len(parent):]); found {
		return "move it to " + jsondoc.FieldName(pointerTo(append(place, key)))
	}
	similar := slices.DeleteFunc(siblings, func(sibling string) bool { return !sharesStem(key, sibling) })
	if len(similar) > 0 {
		return "if you mean " + slices.MinFunc(similar, func(a, b string) int { return len(a) - len(b) }) + ", rename the key"
	}
	return ""
}

// sharesStem reports whether one key is a part of the other, as replicas is of replicaCount.
func sharesStem(a, b string) bool {
	stem := func(key string) string {
		return strings.TrimSuffix(strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key)), "s")
	}
	isPart := strings.Contains(stem(a), stem(b)) || strings.Contains(stem(b), stem(a))
	return isPart && min(len(a), len(b)) >= minKeyPart
}

const (
	// minKeyPart is the length from which a key that is a part of another is worth naming.
	minKeyPart = 4
	// maxValueDepth is how deep in a chart's values the place of a key is looked for.
	maxValueDepth = 4
)

// placeOf returns the outermost map in which the chart knows a path, if no other map at that depth has it.
func (v chartValues) placeOf(path []string) (place []string, found bool) {
	places := [][]string{nil}
	for range maxValueDepth {
		var matches, deeper [][]string
		for _, candidate := range places {
			keys := v.keysAt(candidate)
			if slices.Contains(keys, path[0]) && v.reads.At(slices.Concat(candidate, path)) != nil {
				matches = append(matches, candidate)
			}
			for _, key := range keys {
				if key != "global" {
					deeper = append(deeper, slices.Concat(candidate, []string{key}))
				}
			}
		}
		if len(matches) > 0 {
			return matches[0], len(matches) == 1
		}
		places = deeper
	}
	return nil, false
}
