package stages

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ChartObject is a rendered object of a HelmRelease's run. As in Helm's own
// output, it lacks the release's namespace unless its template sets that.
type ChartObject struct {
	*unstructured.Unstructured
	// Template is Helm's name for the object's file, such as app/charts/db/templates/service.yaml. It is
	// empty for an object from a plug-in.
	Template string
	// CRD marks an object from a crds folder, which is not part of the release's manifest.
	CRD bool
}

// ReadChartObjects returns a run's objects with their places in the chart.
func ReadChartObjects(ctx context.Context, payloads *Payloads) ([]ChartObject, error) {
	spec, err := SpecSlot.Get(ctx, payloads)
	if err != nil {
		return nil, err
	}
	objects, err := ObjectsSlot.Get(ctx, payloads)
	if err != nil {
		return nil, err
	}
	built, err := TraceSlot(Build).Get(ctx, payloads)
	if err != nil {
		return nil, err
	}
	last := PostBuild
	for _, plugin := range spec.Plugins {
		last = plugin.Name
	}
	final, err := TraceSlot(last).Get(ctx, payloads)
	if err != nil {
		return nil, err
	}
	madeBy := map[ObjectID]Step{}
	for _, step := range built.Steps {
		for _, effect := range step.Effects {
			madeBy[effect.Object] = step
		}
	}
	placed := make([]ChartObject, len(objects))
	for i, object := range objects {
		step := madeBy[final.Order[i]]
		placed[i] = ChartObject{object, step.Template, step.Kind == StepChartCRDs}
	}
	return placed, nil
}
