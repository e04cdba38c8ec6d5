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
	ed, err := load(ctx, job)
	if err != nil {
		return stages.Result{}, err
	}
	return ed.save(ctx, job, ed.finishRelease())
}

func (ed *editor) finishRelease() error {
	release := ed.spec.Release
	if common := release.Spec.CommonMetadata; common != nil {
		err := ed.edit(ed.newStep(stages.StepCommonMetadata, "/spec/commonMetadata"), func(o *object) error {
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
	owner := map[string]string{helmv2.GroupVersion.Group + "/name": ed.name, helmv2.GroupVersion.Group + "/namespace": ed.namespace}
	return ed.edit(ed.newStep(stages.StepOwnerLabels, ""), func(o *object) error {
		if o.part.PostRendered(release) || o.part == kustomize.CRDs {
			o.addMetadata("labels", owner)
		}
		return nil
	})
}

// addMetadata adds labels or annotations. Like kustomize's transformers, and unlike SetLabels, it
// keeps entries that are not strings.
func (o *object) addMetadata(field string, pairs map[string]string) {
	for key, value := range pairs {
		mapAt(mapAt(o.Object, "metadata"), field)[key] = value
	}
}

// mapAt returns the map under key, and creates it if it is missing.
func mapAt(holder map[string]any, key string) map[string]any {
	inner, _ := holder[key].(map[string]any)
	if inner == nil {
		inner = map[string]any{}
		holder[key] = inner
	}
	return inner
}
