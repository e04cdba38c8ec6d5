package helmrelease

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// sourceNotReadyReason is Flux's reason for a release whose source has no chart for it.
const sourceNotReadyReason = "SourceNotReady"

// gatherInputs is the one place where a run's inputs are read. Newest is the object's newest run.
func gatherInputs(ctx context.Context, env *controller.Env, object *api.HelmRelease, newest *controller.Run, chart syncedChart) reconciler.Inputs {
	if refused, ok := errors.AsType[*decision.NotReadyError](chart.err); ok && refused.Stalled {
		return reconciler.Inputs{Err: refused}
	}
	if controller.IsDeleted(object) {
		return newInputs(ctx, env, object) // Helm's own record is enough to uninstall: the chart may be long gone
	}
	steps := reconciler.InputSteps{
		New: func() reconciler.Inputs { return newInputs(ctx, env, object) },
		AddRender: func(in *reconciler.Inputs) error {
			if err := cmp.Or(chart.err, checkNoRollbackByOther(ctx, env, object)); err != nil {
				return err
			}
			return addRender(ctx, env, object, chart.object, in)
		},
		AddRollback: func(in *reconciler.Inputs) error { return addRollback(ctx, env, object, newest, in) },
	}
	return steps.Gather(ctx, env, controller.ApplierOf(object), newest)
}

// newInputs returns the inputs that every run has.
func newInputs(ctx context.Context, env *controller.Env, object *api.HelmRelease) reconciler.Inputs {
	in := reconciler.Inputs{Payloads: env.Engine.NewPayloads(), Work: stages.Work{Apply: true}}
	in.Err = errors.Join(
		stages.OwnerSlot.Put(ctx, in.Payloads, ownerOf(env, object)),
		env.PutCredentials(ctx, in.Payloads, object.Namespace, controller.KubeConfigReferences(object.Spec.KubeConfig)),
	)
	return in
}

func ownerOf(env *controller.Env, object *api.HelmRelease) stages.Owner {
	owner := controller.OwnerOf(object)
	owner.HelmGates = env.Options.HelmGates
	return owner
}

// applying returns the work that a HelmRelease asks for beside its render.
func applying(object *api.HelmRelease) stages.Work {
	flux := object.Flux()
	waits := !flux.GetInstall().DisableWait || !flux.GetUpgrade().DisableWait
	return stages.Work{Chart: true, Apply: true, Health: waits}
}

// addRender takes the HelmChart of spec.chart, or nil.
func addRender(ctx context.Context, env *controller.Env, object *api.HelmRelease, own *sourcev1.HelmChart, in *reconciler.Inputs) error {
	view, err := chartSource(ctx, env, object, own)
	if err != nil {
		return err
	}
	artifact, _, err := source.Artifact(ctx, env, view)
	if err != nil {
		return err
	}
	if err := putValues(ctx, env, object, in.Payloads); err != nil {
		return err
	}
	if err := checkTarget(ctx, env, object); err != nil {
		return err
	}
	spec := stages.Spec{Release: Describe(object, view, artifact.Revision), Plugins: env.Options.Plugins.For(object.Namespace, object.Name)}
	spec.Release.Gates = env.Options.HelmGates
	spec.Kustomization.StrictPatches = env.Options.StrictPatches
	in.Work = applying(object)
	in.Work.Render = true
	in.Work.Plugins = spec.Plugins.Names()
	in.Revision = artifact.Revision
	return errors.Join(stages.SourceSlot.Put(ctx, in.Payloads, sourcespec.Source{Artifact: &artifact}), stages.SpecSlot.Put(ctx, in.Payloads, spec))
}

// Describe returns the part of a run's spec for a HelmRelease whose chart is the given revision of a source.
func Describe(object *api.HelmRelease, from sourcespec.View, revision string) *helmspec.Release {
	release := &helmspec.Release{Spec: object.Spec.HelmReleaseSpec, Carried: api.CarriedPatches(object.Annotations)}
	switch chart := from.Input.Chart; {
	case chart == nil:
		if from.Input.OCI != nil || strings.Contains(revision, ":") {
			release.ArtifactRevision = revision
		}
	case chart.Spec.SourceRef.Kind != sourcev1.HelmRepositoryKind && path.Ext(chart.Spec.Chart) != ".tgz":
		release.Folder = path.Clean(chart.Spec.Chart)
	}
	return release
}

// chartSource returns the source whose artifact is the chart, once that artifact is current.
func chartSource(ctx context.Context, env *controller.Env, object *api.HelmRelease, own *sourcev1.HelmChart) (sourcespec.View, error) {
	if own != nil {
		view := sourcespec.ViewOf(own)
		return view, checkChartIsCurrent(view)
	}
	ref := controller.ChartOf(object)
	view, err := source.Get(ctx, env, ref)
	if apierrors.IsNotFound(err) {
		return view, decision.NotReady(helmv2.ArtifactFailedReason, "could not get Source object: '%s' not found", ref)
	}
	if err != nil {
		return view, err
	}
	return view, checkChartIsCurrent(view)
}

// checkChartIsCurrent returns a [decision.NotReadyError] unless the source's artifact is that of its present spec.
// One commit may change both a chart's version and its values, and those values must not meet the old chart.
func checkChartIsCurrent(view sourcespec.View) error {
	ready := controller.Ready(view.Object)
	generation := view.GetGeneration()
	current := view.Kind.External || *view.Status.ObservedGeneration == generation
	// A stall observes the generation too, and may give way to another failure or a retry before there is a new artifact.
	stored := conditions.Get(view.Object, sourcev1.ArtifactInStorageCondition)
	if stored != nil && ready.Status != metav1.ConditionTrue && !view.Suspended {
		current = current && stored.ObservedGeneration == generation
	}
	why := ready.Message
	switch {
	case current && !conditions.IsTrue(view.Object, meta.StalledCondition) && view.GetArtifact() != nil:
		return nil
	case view.Suspended:
		why = "it is suspended"
	case ready.Status != metav1.ConditionFalse || ready.ObservedGeneration != generation:
		return source.Fetching(view)
	}
	return decision.NotReady(sourceNotReadyReason, "%s '%s' is not ready: %s", view.Kind.Name, client.ObjectKeyFromObject(view.Object), why)
}

// onNewChart passes the updates of a source that its releases must see.
func onNewChart(env *controller.Env) builder.Predicates {
	type chartOffer struct {
		offer      source.Offer
		generation int64
		fault      string
	}
	return controller.OnChangeOf(func(object sourcespec.Object) chartOffer {
		offer := chartOffer{offer: source.OfferOf(env, object), generation: object.GetGeneration()}
		if err := checkChartIsCurrent(sourcespec.ViewOf(object)); err != nil {
			offer.fault = err.Error()
		}
		return offer
	})
}

func putValues(ctx context.Context, env *controller.Env, object *api.HelmRelease, inputs *stages.Payloads) error {
	texts, unresolved := resolve.Values(object.Spec.ValuesFrom, func(kind, name string) (map[string]stages.Variable, bool, error) {
		data, err := reconciler.ReadData(ctx, env, object.Namespace, controller.Reference{Kind: kind, Name: name})
		return data, err == nil, client.IgnoreNotFound(err)
	})
	if len(unresolved) > 0 {
		return valuesError(object, unresolved[0])
	}
	if len(texts) == 0 {
		return nil
	}
	return stages.ValuesSlot.Put(ctx, inputs, texts)
}

// valuesError words what a person can mend as Flux does.
func valuesError(object *api.HelmRelease, unresolved resolve.Unresolved) error {
	from := object.Spec.ValuesFrom[unresolved.Index]
	cause := unresolved.Err
	switch {
	case errors.Is(cause, resolve.ErrNoObject):
		cause = apierrors.NewNotFound(corev1.Resource(strings.ToLower(from.Kind)+"s"), from.Name)
	case errors.Is(cause, resolve.ErrNoKey), errors.Is(cause, resolve.ErrNotText), apierrors.IsForbidden(cause):
	default:
		return cause
	}
	return decision.NotReady(helmspec.ValuesErrorReason, "could not resolve %s chart values reference '%s/%s' with key '%s': %v",
		from.Kind, object.Namespace, from.Name, from.GetValuesKey(), cause)
}

func checkTarget(ctx context.Context, env *controller.Env, object *api.HelmRelease) error {
	_, err := env.TargetOfRelease(ctx, object.Namespace, &object.Spec.HelmReleaseSpec)
	if unusable, ok := errors.AsType[*target.Error](err); ok {
		return &decision.NotReadyError{Reason: helmspec.UnusableTargetReason, Message: unusable.Error()}
	}
	return err
}
