package helm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// layer is one source of values.
type layer struct {
	// name is for people: "spec.valuesFrom[0] (Secret/db)".
	name string
	text string
	// origin.Text is the position of the first line of text.
	origin stages.Origin
	secret bool
	// reference is set for an entry of spec.valuesFrom.
	reference meta.ValuesReference
}

const inlineLayer = "spec.values"

func (r *Release) readLayers(ctx context.Context, payloads *stages.Payloads, tree filetree.Tree) error {
	for _, file := range tree.ValuesFiles {
		text, err := payloads.Content.Get(ctx, file.Digest)
		if err != nil {
			return err
		}
		at := stages.At(file.Path, 1) // in a GitRepository or Bucket, the path is from the top
		if r.Spec.Release.Folder == "" {
			at.File = r.pathOf("/" + file.Path)
		}
		r.defaults = append(r.defaults, layer{name: "valuesFiles", text: string(text), origin: stages.Origin{At: at, Text: at}})
	}
	texts, err := stages.ValuesSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return err
	}
	spec := r.Spec.Release.Spec
	for _, found := range texts {
		from := layer{text: found.Text, origin: found.At, reference: spec.ValuesFrom[found.Index]}
		from.name = fmt.Sprintf("spec.valuesFrom[%d] (%s/%s)", found.Index, from.reference.Kind, from.reference.Name)
		from.secret = found.Secret || from.reference.Kind == "Secret"
		if from.origin.At.File == "" {
			from.origin.At = r.Spec.Origin(fmt.Sprintf("/spec/valuesFrom/%d", found.Index)).At
		}
		r.layers = append(r.layers, from)
	}
	inline := layer{name: inlineLayer, origin: r.Spec.Origin("/spec/values")}
	if spec.Values != nil {
		inline.text = string(spec.Values.Raw)
	}
	r.layers = append(r.layers, inline)
	return nil
}

// Values returns a new copy of the values that the HelmRelease supplies, merged in Flux's order.
func (r *Release) Values() (map[string]any, error) {
	last := len(r.layers) - 1
	inline, err := r.layers[last].mergeOver(nil)
	if err != nil {
		return nil, r.badLayer(r.layers[last], err)
	}
	values := map[string]any{}
	for _, next := range r.layers[:last] {
		// From here on, values shares the maps that only the inline values have. So a targetPath into such a
		// map wins, and any other targetPath loses to the final merge.
		if next.reference.TargetPath != "" {
			values = chartutil.MergeMaps(values, inline)
		}
		values, err = next.mergeOver(values)
		if err != nil {
			return nil, r.badLayer(next, err)
		}
	}
	return chartutil.MergeMaps(values, inline), nil
}

func (r *Release) badLayer(l layer, err error) error {
	return stages.Fail(helmspec.ValuesErrorReason, fmt.Errorf("chart %s: %s: %w", r, stages.Where(l.origin.At, l.name), err))
}

// mergeOver merges the layer over values, which it may modify.
func (l layer) mergeOver(values map[string]any) (map[string]any, error) {
	if l.reference.TargetPath == "" {
		if err := filetree.CheckYAML([]byte(l.text)); err != nil {
			return nil, err
		}
		own, err := common.ReadValues([]byte(l.text))
		if err != nil {
			return nil, l.unreadable()
		}
		return chartutil.MergeMaps(values, own), nil
	}
	set := chartutil.ReplacePathValue
	if l.reference.Literal {
		set = chartutil.ReplacePathLiteralValue
	}
	if err := set(values, l.reference.TargetPath, l.text); err != nil {
		const hint = "a value with a comma, a bracket or a backslash needs literal: true"
		if l.secret { // the error quotes a part of the value
			return nil, fmt.Errorf("cannot set %s; %s", l.reference.TargetPath, hint)
		}
		return nil, fmt.Errorf("cannot set %s: %w; %s", l.reference.TargetPath, err, hint)
	}
	return values, nil
}

// unreadable returns an error for a malformed layer. The parser's own error would quote the text.
func (l layer) unreadable() error {
	key := "the key " + l.reference.GetValuesKey()
	_, err := yamlpos.Documents(l.text)
	syntax, malformed := errors.AsType[*yamlpos.SyntaxError](err)
	switch {
	case !malformed:
		return fmt.Errorf("%s does not hold a YAML map of values; a single value needs a targetPath", key)
	case l.secret:
		return fmt.Errorf("%s is invalid YAML at its line %d", key, syntax.Line)
	}
	return fmt.Errorf("%s is invalid YAML at its line %d: %s", key, syntax.Line, strings.TrimSpace(syntax.Problem))
}
