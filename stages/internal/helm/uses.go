package helm

import (
	"context"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// TraceValues adds to the trace of a chart's build the values that were supplied,
// and the fields that they went to. parse reads a document as the trace has it.
func (r *Release) TraceValues(ctx context.Context, answers helmspec.Answers, trace *stages.Trace, parse func(kustomize.ChartDocument) []map[string]any) (err error) {
	trace.Values, err = r.Supplied()
	if err != nil {
		return err
	}
	probes := newProbes(trace.Values)
	for _, p := range probes {
		documents, err := r.renderAltered(ctx, answers, p)
		if err != nil {
			return err
		}
		p.objects = objectsOf(documents, parse)
	}
	if altered, changed := alterLookups(answers); changed {
		values, err := r.withValuesFiles()
		if err != nil {
			return err
		}
		documents, _ := r.documentsWith(ctx, altered, values)
		probes = append(probes, &probe{secret: true, objects: objectsOf(documents, parse)})
	}
	secrets := otherSecrets(answers, trace.Values)
	seen := keys{}
	for _, step := range trace.Steps {
		for i := 0; step.Kind == stages.StepTemplate && i < len(step.Effects); i++ {
			effect := &step.Effects[i]
			effect.Values = usesIn(seen.next(step.Template, effect.Created), effect.Created, probes, secrets)
		}
	}
	return ctx.Err()
}

func objectsOf(documents []kustomize.ChartDocument, parse func(kustomize.ChartDocument) []map[string]any) map[objectKey]map[string]any {
	objects := map[objectKey]map[string]any{}
	seen := keys{}
	for _, part := range []kustomize.Part{kustomize.Hooks, kustomize.Manifest} { // the order of the trace
		for _, document := range documents {
			if document.Part != part {
				continue
			}
			for _, object := range parse(document) {
				objects[seen.next(document.Template, object)] = object
			}
		}
	}
	return objects
}

// otherSecrets returns the secrets that came from no layer of this run, such as those from lookup.
func otherSecrets(answers helmspec.Answers, supplied []stages.Value) []string {
	preserved := slices.DeleteFunc(answers.Setting.Preserved.Scalars(), func(text string) bool {
		return slices.ContainsFunc(supplied, func(value stages.Value) bool { return textOf(value.Value) == text })
	})
	return slices.DeleteFunc(append(preserved, answers.Secrets()...), func(text string) bool { return !redact.Distinctive(text) })
}

func usesIn(key objectKey, object map[string]any, probes []*probe, secrets []string) (uses []stages.ValueUse) {
	mask := redact.New(secrets...)
	walkLeaves("", object, func(pointer string, value any) {
		for _, p := range probes {
			if use, found := p.use(key, pointer, value); found {
				uses = append(uses, use)
			}
		}
		if text, isText := value.(string); isText && len(secrets) > 0 && mask.Redact(text) != text {
			uses = append(uses, stages.ValueUse{Field: pointer, Secret: true})
		}
	})
	if len(secrets) > 0 || slices.ContainsFunc(probes, func(p *probe) bool { return p.secret }) {
		uses = append(uses, secretKeysIn(key, object, probes, mask)...)
	}
	return uses
}

func secretKeysIn(key objectKey, object map[string]any, probes []*probe, mask redact.Redactor) (uses []stages.ValueUse) {
	seen := map[string]bool{}
	walkLeaves("", object, func(leaf string, _ any) {
		reached := ""
		for _, name := range jsondoc.SplitPointer(leaf) {
			holder, _ := jsondoc.ValueAt(object, reached)
			fields, isMap := holder.(map[string]any)
			pointer := jsondoc.JoinPointer(reached, name)
			made := func(p *probe) bool { return p.secret && p.madeKey(key, reached, fields, name) }
			if isMap && !seen[pointer] {
				if mask.Redact(name) != name || slices.ContainsFunc(probes, made) {
					uses = append(uses, stages.ValueUse{Field: pointer, Secret: true, Key: true})
				}
			}
			reached = pointer
			seen[pointer] = true
		}
	})
	return uses
}
