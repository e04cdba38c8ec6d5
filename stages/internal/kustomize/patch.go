package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/selector"
)

var errNotInBuild = errors.New("is not in the build at this point")

// patchRequest is one patch as its author listed it.
type patchRequest struct {
	types.Patch
	// kind is the transformer that runs the patch. The three patch transformers differ slightly.
	kind  string
	place place
	use   stages.PatchUse
	// decrypts marks an entry of patches, the only kind whose file Flux decrypts.
	decrypts bool
}

// runPatch runs one patch as a step, on only the objects that it selects. If the patch's object is
// missing, the error is deferred and the build continues as a dry run.
func (r *Render) runPatch(l *level, acc *accumulator, request patchRequest) error {
	s := r.begin(l, acc, stages.StepPatch, request.place)
	s.Patch = &request.use
	s.Patch.Target = toFlux(request.Target)
	s.Patch.Text = request.Patch.Patch
	s.Patch.TextAt = request.place.Text
	err := r.end(s, catchPanic(func() error { return r.applyPatch(l, s, request) }))
	if errors.Is(err, errNotInBuild) {
		r.deferredErr = cmp.Or(r.deferredErr, err)
		err = nil
	}
	return err
}

func (r *Render) applyPatch(l *level, s *step, request patchRequest) error {
	documents, err := r.readPatch(l, s, request)
	if err != nil {
		return err
	}
	isEmpty := s.Patch.Type == stages.StrategicMerge && len(documents) == 0
	if s.Patch.Deferred || isEmpty {
		return nil
	}
	selected, err := selectObjects(s, request.Target, documents)
	if err != nil {
		return err
	}
	s.Patch.Matched = ids(selected)
	transformer := request.shortcut(s.Patch, documents)
	if transformer == nil {
		transformer, _, err = r.newTransformer(l, request.config(s.Patch.Text))
		if err != nil {
			return err
		}
	}
	err = r.observe(s, selected, func() error {
		switch {
		case s.Patch.Type == stages.JSON6902:
			return applyOperations(transformer, s.Patch.Text, selected)
		case s.Patch.Missing != nil:
			return mergeIntoExisting(documents, selected)
		case request.Target == nil && len(selected) > 1:
			return transformTogether(transformer, selected...)
		}
		return transformEach(transformer, selected)
	})
	for _, o := range selected {
		unnamed := o.key.kind == "" || o.key.name == ""
		if err == nil && unnamed && !o.res.IsNilOrEmpty() {
			err = fmt.Errorf("it leaves an object of %s with no kind or no name", o.file)
		}
	}
	rebuilds := request.Target != nil || request.kind == strategicMergeTransformer
	if err == nil && s.Patch.Type == stages.StrategicMerge && rebuilds {
		return s.acc.checkUnique() // kustomize rebuilds its whole list after these
	}
	return err
}

// mergeIntoExisting skips the documents whose object is missing. Kustomize would fail on them.
func mergeIntoExisting(documents []*resource.Resource, objects []*object) error {
	for _, document := range documents {
		for _, o := range filter(objects, func(o *object) bool { return !o.res.IsNilOrEmpty() && o.matchesAnyID(document.OrgId().Equals) }) {
			if err := o.res.ApplySmPatch(document); err != nil {
				return fmt.Errorf("%s (%s): %w", o, o.file, err)
			}
		}
	}
	return nil
}

// config returns the settings for the patch's transformer, with text inline.
func (q patchRequest) config(text string) pluginConfig {
	type settings struct {
		types.Patch
		JSONOp  string `json:"jsonOp,omitempty"`
		Patches string `json:"patches,omitempty"`
	}
	inline := settings{Patch: types.Patch{Target: q.Target, Options: q.Options}}
	switch {
	case q.kind == strategicMergeTransformer:
		inline.Patches = text
	case q.kind == json6902Transformer:
		inline.JSONOp = text
	case q.Path != "":
		inline.Path = q.Path // inline text is trimmed, and a file's is not
	default:
		inline.Patch.Patch = text
	}
	return pluginConfig{kind: q.kind, settings: inline, file: []byte(text)}
}

// readPatch fills in the step's text and type, and returns a strategic merge's documents.
func (r *Render) readPatch(l *level, s *step, request patchRequest) (documents []*resource.Resource, err error) {
	text := strings.TrimSpace(request.Patch.Patch)
	switch {
	case text != "" && request.Path != "":
		return nil, errors.New("it has both patch and path: keep one")
	case request.Path != "":
		s.File, text, err = r.loader(l).text(request.Path)
		if err != nil {
			return nil, err
		}
		if request.decrypts {
			text, err = r.decryptPatch(s, text)
			if err != nil {
				return nil, err
			}
		}
		s.Patch.Text = text
		s.Patch.TextAt = stages.At(s.File, 1)
	case text == "" && request.kind != strategicMergeTransformer:
		return nil, errors.New("it has neither patch nor path")
	}
	documents, err = r.parse(text)
	switch {
	case err == nil && request.kind != json6902Transformer:
		s.Patch.Type = stages.StrategicMerge
		if request.Target != nil && len(documents) > 1 {
			return nil, fmt.Errorf("a patch with a target must be one document, and this has %d: split it, or drop the target", len(documents))
		}
		return documents, nil
	case request.isJSON6902(text):
		s.Patch.Type = stages.JSON6902
		if request.Target == nil {
			return nil, errors.New("a JSON 6902 patch needs a target")
		}
		return nil, nil
	}
	line, problem := diagnose(s.Patch.Text, err)
	if at := s.Patch.TextAt; at.Line > 0 && line > 0 {
		at.Line += line - 1
		problem += " (" + at.String() + ")"
	}
	return nil, fmt.Errorf("neither a strategic merge nor a JSON 6902 patch: %s", problem)
}

// isJSON6902 reports whether text, which is not a strategic merge, runs as a JSON 6902 patch.
func (q patchRequest) isJSON6902(text string) bool {
	if q.kind == patchTransformer {
		return operations(text) != nil
	}
	return q.kind == json6902Transformer
}

// selectObjects returns what a target selects, or else what the documents name.
func selectObjects(s *step, target *types.Selector, documents []*resource.Resource) ([]*object, error) {
	if target != nil {
		if err := selector.Check(toFlux(target)); err != nil {
			return nil, err
		}
		all := asResMap(s.acc.objects...)
		resources, err := all.Select(*target)
		if err != nil {
			return nil, fmt.Errorf("invalid target, whose names and kinds are regular expressions and not globs: %w", err)
		}
		var selected []*object
		for i, res := range all.Resources() {
			if len(selected) < len(resources) && res == resources[len(selected)] {
				selected = append(selected, s.acc.objects[i])
			}
		}
		return selected, nil
	}
	var selected []*object
	for _, document := range documents {
		name := kubeobj.ObjectName(document.GetKind(), document.GetNamespace(), document.GetName())
		named := s.acc.byID(document.OrgId().Equals)
		switch {
		case len(named) == 0:
			id := document.OrgId()
			s.Patch.Missing = toFlux(&types.Selector{ResId: id})
			if s.Patch.MayMiss() {
				continue
			}
			return nil, fmt.Errorf("it has no target and names %s (%s), which %w", name, id.ApiVersion(), errNotInBuild)
		case len(named) > 1:
			return nil, fmt.Errorf("it has no target and names %s, which could mean %s or %s", name, named[0], named[1])
		case !slices.Contains(selected, named[0]):
			selected = append(selected, named[0])
		}
	}
	return selected, nil
}
