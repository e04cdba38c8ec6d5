package helm

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/chartutil"
	"helm.sh/helm/v4/pkg/chart/common"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// Supplied lists each value that a layer has set, sorted by path, with the last layer that set it.
func (r *Release) Supplied() ([]stages.Value, error) {
	all, err := r.withValuesFiles()
	if err != nil {
		return nil, err
	}
	suppliers := map[string]stages.Value{}
	for _, l := range slices.Concat(r.defaults, r.layers) {
		own, _ := l.mergeOver(map[string]any{}) // withValuesFiles has parsed the layer without an error
		documents, _ := yamlpos.Documents(l.text)
		walkLeaves("", own, func(pointer string, value any) {
			if final, found := jsondoc.ValueAt(all, pointer); found && pointer != "" && jsondoc.Equal(final, value) {
				suppliers[pointer] = r.supplied(l, documents, pointer, value)
			}
		})
	}
	values := slices.Collect(maps.Values(suppliers))
	slices.SortFunc(values, func(a, b stages.Value) int { return strings.Compare(a.Path, b.Path) })
	return values, nil
}

// withValuesFiles merges [Release.Values] over the valuesFiles, which Helm sees only as the chart's defaults.
func (r *Release) withValuesFiles() (map[string]any, error) {
	all := map[string]any{}
	for _, file := range r.defaults {
		own, _ := common.ReadValues([]byte(file.text)) // fetch has merged it
		all = chartutil.MergeMaps(all, own)
	}
	values, err := r.Values()
	return chartutil.MergeMaps(all, values), err
}

func (r *Release) supplied(l layer, documents []*yaml.Node, pointer string, value any) stages.Value {
	supplied := stages.Value{Path: pointer, Value: value, Layer: l.name, At: l.origin.At, Secret: l.secret}
	switch {
	case l.name == inlineLayer:
		origin := r.Spec.Origins["/spec/values"+pointer]
		text, _ := value.(string)
		holds := func(secret string) bool {
			if redact.Distinctive(secret) {
				return strings.Contains(text, secret)
			}
			return text == secret
		}
		supplied.At = cmp.Or(origin.At, l.origin.At)
		hasParentsSecret := text != "" && slices.ContainsFunc(r.Spec.Origins[""].Secrets, holds)
		supplied.Secret = origin.Secret || hasParentsSecret
	case l.reference.TargetPath == "" && l.origin.Text.Line > 0 && len(documents) > 0:
		node := documents[0]
		line := 1
		for _, key := range jsondoc.SplitPointer(pointer) {
			var at int
			node, at = yamlpos.Child(node, key)
			line = cmp.Or(at, line)
		}
		supplied.At = l.origin.Text
		supplied.At.Line += line - 1
	}
	return supplied
}

// walkLeaves visits each scalar, and each empty map or list, in order.
func walkLeaves(pointer string, value any, visit func(pointer string, value any)) {
	fields, _ := value.(map[string]any)
	entries, _ := value.([]any)
	if len(fields)+len(entries) == 0 {
		visit(pointer, value)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		walkLeaves(jsondoc.JoinPointer(pointer, key), fields[key], visit)
	}
	for i, entry := range entries {
		walkLeaves(pointer+"/"+strconv.Itoa(i), entry, visit)
	}
}
