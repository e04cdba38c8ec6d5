package kustomize

import (
	"cmp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/kustomize/api/resource"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// templateAnnotation is on each object while Helm's post-renderers run, so a patch can see it.
const templateAnnotation = "postrenderer.helm.sh/postrender-filename"

// Part is the part of a Helm release that an object belongs to. It is empty outside a release.
type Part string

// The parts.
const (
	CRDs     Part = "crds"
	Hooks    Part = "hooks"
	Manifest Part = "manifest"
)

// ChartDocument is one YAML document of a templated chart.
type ChartDocument struct {
	// Template is Helm's name for the document's file, and File is the path to show.
	Template, File string
	Part           Part
	Text           string
}

// PostRendered reports whether a release's post-renderers get the objects of the part.
func (p Part) PostRendered(release *helmspec.Release) bool {
	if p == Hooks {
		return release.PostRenderStrategy() != helmv2.PostRenderStrategyNoHooks
	}
	return p == Manifest
}

// LoadChart turns a chart's documents into objects. It returns the trace, even with an error, so that
// the caller can add to it.
func (r *Render) LoadChart(documents []ChartDocument) (*stages.Trace, error) {
	r.root = &level{}
	loaded := map[Part][]*object{}
	// Objects that post-renderers cannot see get the lowest ids, so that Step.Sees can exclude them.
	for _, part := range []Part{CRDs, Hooks, Manifest} {
		for _, document := range documents {
			if document.Part != part {
				continue
			}
			own := &accumulator{}
			if err := r.loadChartDocument(own, document); err != nil {
				return &r.trace, err
			}
			loaded[part] = append(loaded[part], own.objects...)
		}
	}
	r.acc.objects = slices.Concat(loaded[CRDs], loaded[Manifest], loaded[Hooks]) // as helm template prints them
	return &r.trace, nil
}

func (r *Render) loadChartDocument(own *accumulator, document ChartDocument) error {
	kind := stages.StepTemplate
	if document.Part == CRDs {
		kind = stages.StepChartCRDs
	}
	s := r.begin(r.root, own, kind, place{Origin: stages.Origin{At: stages.At(document.File, 0)}})
	s.File = document.File
	s.Template = document.Template
	resources, err := r.parseChartDocument(document)
	if err == nil {
		err = r.createAll(s, resources, nil)
	}
	for _, o := range own.objects {
		o.part = document.Part
	}
	return r.end(s, err)
}

// parseChartDocument parses a document as Flux would: with kustomize if it is post-rendered, and else
// as the Kubernetes client does.
func (r *Render) parseChartDocument(document ChartDocument) ([]*resource.Resource, error) {
	if !document.Part.PostRendered(r.spec.Release) {
		if err := yamlpos.Check(document.Text); err != nil {
			return nil, err
		}
		encoded, err := yaml.YAMLToJSON([]byte(document.Text))
		if err != nil || string(encoded) == "null" {
			return nil, err
		}
		node, err := kyaml.ConvertJSONToYamlNode(string(encoded))
		if err != nil {
			return nil, err
		}
		return []*resource.Resource{{RNode: *node}}, nil
	}
	resources, err := r.parse(document.Text)
	if err != nil {
		_, problem := diagnose(document.Text, err)
		return nil, fileError(document.File, 0, "%s", problem) // the error's line is in the template's output, not in the file
	}
	for _, res := range resources {
		err = cmp.Or(err, catchPanic(func() error { return res.PipeE(kyaml.SetAnnotation(templateAnnotation, document.Template)) }))
	}
	return resources, err
}

// ChartObjects returns what [Render.LoadChart] would record for a document, or nothing if it is malformed.
func (r *Render) ChartObjects(document ChartDocument) (objects []map[string]any) {
	resources, _ := r.parseChartDocument(document)
	for _, res := range resources {
		objects = append(objects, r.snapshot(res, nil))
	}
	return objects
}
