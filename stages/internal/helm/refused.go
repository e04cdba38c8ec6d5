package helm

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strconv"

	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// maxAttempts bounds the renders that one probe spends on a chart which refuses altered values.
const maxAttempts = 8

// renderAltered templates the chart with as many of the probe's values altered as the chart accepts.
// A chart may check a value, with fail or a schema. The probe then leaves that value alone.
func (r *Release) renderAltered(ctx context.Context, answers helmspec.Answers, p *probe) (documents []kustomize.ChartDocument, _ error) {
	var accepted []int
	var alterable []int
	for i, value := range p.values {
		if value.altered != nil {
			alterable = append(alterable, i)
		}
	}
	pending := [][]int{alterable}
	for attempt := 0; attempt < maxAttempts && len(pending) > 0 && len(alterable) > 0; attempt++ {
		group := pending[0]
		pending = pending[1:]
		values, err := r.withValuesFiles()
		if err != nil {
			return nil, err
		}
		p.apply(values, slices.Concat(accepted, group))
		if rendered, refusal := r.documentsWith(ctx, answers, values); refusal == nil {
			documents = rendered
			accepted = append(accepted, group...)
		} else {
			pending = append(pending, r.split(p, group)...)
		}
	}
	for _, i := range alterable {
		if !slices.Contains(accepted, i) {
			p.values[i].altered = nil
		}
	}
	return documents, nil
}

// split returns the parts of a refused group of values that are worth another attempt. A value that
// the chart spells out is likely one of a fixed choice, so those are given up first.
func (r *Release) split(p *probe, group []int) [][]int {
	unlikely := slices.DeleteFunc(slices.Clone(group), func(i int) bool { return r.spellsOut(p.values[i].Value.Value) })
	switch {
	case len(group) == 1:
		return nil
	case len(unlikely) > 0 && len(unlikely) < len(group):
		return [][]int{unlikely}
	}
	return [][]int{group[:len(group)/2], group[len(group)/2:]}
}

// spellsOut reports whether a template or a schema of the chart has the value as a quoted text.
func (r *Release) spellsOut(value any) bool {
	text, isText := value.(string)
	quoted := []byte(strconv.Quote(text))
	for _, file := range r.loaded.files {
		isCode := path.Base(file.Name) != "values.yaml" && path.Ext(file.Name) != ".md"
		if isText && isCode && bytes.Contains(file.Data, quoted) {
			return true
		}
	}
	return false
}
