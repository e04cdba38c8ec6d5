package preview

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

func (n *node) isRelease() bool { return n.key.Kind == helmv2.HelmReleaseKind }

// decodeRelease reads the spec of a HelmRelease of any API version.
func (n *node) decodeRelease() {
	fields, _ := n.declared.Final.Object["spec"].(map[string]any)
	fields = maps.Clone(fields)
	dropUnresolvedSettings(fields)
	var spec api.HelmReleaseSpec
	encoded, err := json.Marshal(fields)
	if err == nil {
		err = k8sjson.Unmarshal(encoded, &spec)
	}
	n.undecided = err != nil && unresolved(string(encoded))
	if err = plainTypeError(err); err == nil && (spec.Chart == nil) == (spec.ChartRef == nil) {
		err = errors.New("it needs either spec.chart or spec.chartRef")
	}
	if err != nil && !n.undecided {
		n.problem = n.blame("", fmt.Errorf("the HelmRelease %s is invalid: %w", n.name(), err))
	}
	n.dependsOn, n.kubeConfig = spec.DependsOn, spec.KubeConfig
	n.inputs.spec.Release = &helmspec.Release{Spec: spec.HelmReleaseSpec, Carried: api.CarriedPatches(n.declared.Final.GetAnnotations())}
}

// resolveRelease works out the chart and values of n from what the tree has rendered so far.
func (w *walk) resolveRelease(n *node, known catalog) {
	release := n.inputs.spec.Release
	release.KubeVersion, release.APIVersions = w.KubeVersion, w.APIVersions
	if chart, _ := json.Marshal([]any{release.Spec.Chart, release.Spec.ChartRef}); n.undecided || unresolved(string(chart)) {
		n.skipped = true
		n.note(stages.RunSkipped, n.sourcePointer(), "the chart or a setting of %s holds a variable with no value here; give it with --var", n.label())
		return
	}
	w.findChart(n, known)
	n.inputs.spec.Origins = n.origins(n.inputs.source.name)
	w.findValues(n, known)
}

// findValues reads spec.valuesFrom from the catalog. What only the cluster has is left out, with a note.
func (w *walk) findValues(n *node, known catalog) {
	n.inputs.values, n.lacksValues = nil, false
	for i, reference := range n.inputs.spec.Release.Spec.ValuesFrom {
		key, name := objectKey{n.key.Cluster, reference.Kind, n.key.Namespace, reference.Name}, reference.GetValuesKey()
		pointer := fmt.Sprintf("/spec/valuesFrom/%d", i)
		data, found := w.readVariables(n, known, key)
		switch value, has := data[name]; {
		case has && !value.Unknown:
			text := stages.ValuesText{Index: i, Text: value.Value, Secret: value.Secret || reference.Kind == "Secret"}
			if object := known[key]; object != nil {
				field := "/data"
				if _, written := jsondoc.ValueAt(object.Final.Object, jsondoc.JoinPointer("/stringData", name)); written {
					field = "/stringData"
				}
				text.At = object.TextOrigin(n.inputs.source.name, jsondoc.JoinPointer(field, name), value.Value)
			}
			n.inputs.values = append(n.inputs.values, text)
		case has:
			n.lacksValues = true
			n.note(stages.ValuesUnknown, pointer, "%s of %s is encrypted or no base64, so %s is rendered without it; --age-key-file decrypts", name, key, n.label())
		case reference.Optional:
			n.guessed = n.guessed || !found
		case found:
			n.problem = cmp.Or(n.problem, n.blame(pointer, fmt.Errorf("%s has no key %s", key, name)))
		default:
			n.guessed, n.lacksValues = true, true
			n.note(stages.ValuesUnknown, pointer, "the tree does not render %s, so %s is rendered without it", key, n.label())
		}
	}
}
