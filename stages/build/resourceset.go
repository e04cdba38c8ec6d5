package build

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/resourceset"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// ResourceSet runs the templates of a ResourceSet. It is the only stage of such a run, so it stores the final objects.
type ResourceSet struct{}

// Run implements [stages.Stage].
func (ResourceSet) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	spec, err := stages.ReadSpec(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	probe := resourceset.NewProbe(spec.ResourceSet, spec.Origins[""].Secrets)
	var trace stages.Trace
	var failure error
	objects := kubeobj.Objects{}
	for i, output := range resourceset.Render(spec.ResourceSet) {
		step := stages.Step{
			Stage: stages.Build, Kind: stages.StepResourceSet, Field: jsondoc.FieldName(output.Entry), Entry: output.Entry,
			At: spec.Origin(output.Entry).At, Failed: output.Err != nil,
		}
		for j, object := range output.Objects {
			document, err := kubeobj.DocumentOf(object)
			if err != nil {
				return stages.Result{}, err
			}
			step.Effects = append(step.Effects, stages.Effect{Object: trace.NextID, Created: document, Values: probe.SecretFields(i, j, document)})
			trace.Order = append(trace.Order, trace.NextID)
			trace.NextID++
			objects = append(objects, object)
		}
		trace.Steps = append(trace.Steps, step)
		switch {
		case step.Failed && probe != nil:
			failure = fmt.Errorf("%s: %s fails; the error is not shown, because it may quote a secret", step.At, step.Field)
		case step.Failed:
			failure = fmt.Errorf("%s: %s: %w", step.At, step.Field, output.Err)
		}
	}
	err = stages.TraceSlot(stages.Build).Put(ctx, job.Payloads, trace)
	if err == nil && failure != nil {
		return stages.Result{}, stages.Fail(meta.BuildFailedReason, failure)
	}
	err = errors.Join(err, stages.ObjectsSlot.Put(ctx, job.Payloads, objects))
	return stages.Result{Summary: phrase.Count(len(objects), "object", "objects")}, err
}
