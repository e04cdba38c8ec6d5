package reconciler

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/store"
)

// LastRender returns the event with an object's newest complete render, which may be a rollback's first event.
func LastRender(ctx context.Context, env *controller.Env, ref controller.Ref) (store.Entry, error) {
	return env.Engine.Log.LastCallFor(ctx, env.RunKeyOf(ctx, ref), string(stages.Gate))
}

// LoadRecord reads what the log holds of a run, as far as entry. A run whose
// payloads are lost counts as skipped, since an explanation must not hold up a run.
func LoadRecord(ctx context.Context, env *controller.Env, name client.ObjectKey, entry store.Entry) (*provenance.Run, error) {
	run := &provenance.Run{Name: name.String()}
	err := run.Load(ctx, env.Engine.Payloads(entry))
	if store.Lost(err) {
		return &provenance.Run{Name: name.String(), Skipped: true}, nil
	}
	run.Source = controller.SourceOf(name.Namespace, &run.Spec.Kustomization).String()
	if release := run.Spec.Release; release != nil {
		run.Source = helmspec.ChartSourceName(release.Spec, name.Namespace)
	}
	return run, err
}
