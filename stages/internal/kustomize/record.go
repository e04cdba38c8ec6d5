package kustomize

import (
	"cmp"
	"encoding/json"
	"slices"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/plainyaml"
)

// The annotations that hold build metadata.
const (
	originAnnotation          = "config.kubernetes.io/origin"
	transformationsAnnotation = "alpha.config.kubernetes.io/transformations"
)

// step is a step of the trace that is in progress.
type step struct {
	stages.Step
	place place
	acc   *accumulator
}

func (r *Render) begin(l *level, acc *accumulator, kind stages.StepKind, at place) *step {
	stages.WorkOn(r.ctx, cmp.Or(at.At.Path(), l.File))
	return &step{
		Step:  stages.Step{Stage: r.stage, Kind: kind, Field: at.Field, At: at.At, Sees: acc.first, Within: l.within},
		place: at,
		acc:   acc,
	}
}

// end adds a step to the trace. It omits a step that no setting asked for and that changed nothing.
func (r *Render) end(s *step, err error) error {
	if err == nil {
		err = r.ctx.Err()
	}
	s.Failed = err != nil
	s.Rehearsed = r.deferredErr != nil
	if s.Failed || s.Field != "" || len(s.Effects) > 0 {
		r.trace.Steps = append(r.trace.Steps, s.Step)
	}
	return s.place.wrap(err)
}

// observe runs work, and records its effects on objects. Work must not change or empty any other object.
func (r *Render) observe(s *step, objects []*object, work func() error) error {
	for _, o := range objects {
		if o.seen == nil {
			o.seen = r.snapshot(o.res)
		}
	}
	if err := catchPanic(work); err != nil {
		return err
	}
	deleted := false
	for _, o := range objects {
		if o.res.IsNilOrEmpty() {
			s.Effects = append(s.Effects, stages.Effect{Object: o.id, Deleted: true})
			deleted = true
		} else {
			s.compare(o, r.snapshot(o.res))
		}
	}
	if deleted {
		s.acc.objects = filter(s.acc.objects, func(o *object) bool { return !o.res.IsNilOrEmpty() })
		s.acc.index = nil
	}
	return nil
}

func (s *step) compare(o *object, now map[string]any) {
	if changes := jsondoc.Diff(o.seen, now); len(changes) > 0 {
		s.Effects = append(s.Effects, stages.Effect{Object: o.id, Changes: changes})
		o.seen = now
		if keyOf(o.res) != o.key {
			o.key = keyOf(o.res)
			s.acc.index = nil
		}
	}
}

// create adds a new object to the step's accumulator.
func (r *Render) create(s *step, res *resource.Resource, file string) error {
	if r.nextID >= MaxObjects {
		return tooManyObjects(file)
	}
	o := &object{id: r.nextID, file: file, res: res, key: keyOf(res), seen: r.snapshot(res)}
	if err := s.acc.add(o); err != nil {
		return err
	}
	r.nextID++
	s.Effects = append(s.Effects, stages.Effect{Object: o.id, Created: o.seen})
	return nil
}

// snapshot returns a resource as its author sees it: without kustomize's internal annotations, and
// with the other annotations as strings.
func (r *Render) snapshot(res *resource.Resource) map[string]any {
	document, _ := plain(res.YNode()).(map[string]any)
	metadata, _ := document["metadata"].(map[string]any)
	if _, annotated := metadata["annotations"]; !annotated {
		return document
	}
	annotations := map[string]any{}
	for key, value := range res.GetAnnotations() {
		isBuildMetadata := key == originAnnotation || key == transformationsAnnotation
		isInternal := key == templateAnnotation || slices.Contains(resource.BuildAnnotations, key)
		isProvisional := isBuildMetadata && !r.finalized
		if !isInternal && !isProvisional {
			annotations[key] = value
		}
	}
	metadata["annotations"] = annotations
	if len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	return document
}

// plain converts a YAML node to the values of a JSON document.
func plain(node *yaml.Node) any {
	switch node.Kind {
	case yaml.MappingNode:
		fields := make(map[string]any, len(node.Content)/2)
		for i := 0; i+1 < len(node.Content); i += 2 {
			fields[node.Content[i].Value] = plain(node.Content[i+1])
		}
		return fields
	case yaml.SequenceNode:
		entries := make([]any, len(node.Content))
		for i, entry := range node.Content {
			entries[i] = plain(entry)
		}
		return entries
	default:
		return plainScalar(node)
	}
}

func plainScalar(node *yaml.Node) any {
	switch tag := node.ShortTag(); {
	case tag == yaml.NodeTagString:
		return node.Value
	case tag == yaml.NodeTagInt && node.Kind == yaml.ScalarNode && plainyaml.IsInteger(node.Value):
		return json.Number(node.Value)
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return node.Value
	}
	switch value.(type) {
	case nil, bool, string:
		return value
	}
	encoded, err := json.Marshal(value)
	switch {
	case err != nil:
		return node.Value
	case encoded[0] == '"': // a timestamp
		return string(encoded[1 : len(encoded)-1])
	}
	return json.Number(encoded)
}
