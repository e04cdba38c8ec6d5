package postbuild

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
)

// Release gives a HelmRelease's objects their commonMetadata, and then the owner labels.
type Release struct{}

// Run implements [stages.Stage].
func (Release) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	p, err := load(ctx, job)
	if err != nil {
		return stages.Result{}, err
	}
	return p.conclude(ctx, job, p.finishRelease())
}

func (p *pass) finishRelease() error {
	release := p.spec.Release
	if common := release.Spec.CommonMetadata; common != nil {
		err := p.edit(p.newStep(stages.StepCommonMetadata, "/spec/commonMetadata"), func(o *object) error {
			if o.part.PostRendered(release) {
				o.addMetadata("labels", common.Labels)
				o.addMetadata("annotations", common.Annotations)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	owner := map[string]string{helmv2.GroupVersion.Group + "/name": p.name, helmv2.GroupVersion.Group + "/namespace": p.namespace}
	return p.edit(p.newStep(stages.StepOwnerLabels, ""), func(o *object) error {
		if o.part.PostRendered(release) || o.part == kustomize.CRDs {
			o.addMetadata("labels", owner)
		}
		return nil
	})
}

// addMetadata keeps the entries that are no strings, as kustomize's transformers do and SetLabels would not.
func (o *object) addMetadata(field string, pairs map[string]string) {
	for key, value := range pairs {
		mapAt(mapAt(o.Object, "metadata"), field)[key] = value
	}
}

// mapAt returns the map under key, which it makes if there is none.
func mapAt(holder map[string]any, key string) map[string]any {
	inner, _ := holder[key].(map[string]any)
	if inner == nil {
		inner = map[string]any{}
		holder[key] = inner
	}
	return inner
}
