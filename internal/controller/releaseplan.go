package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

// plan assembles the run that would start now, or returns an [obstacle].
func (p *releasePass) plan(ctx context.Context) (engine.Plan, error) {
	plan := engine.Plan{
		Object: releaseKey(client.ObjectKeyFromObject(p.object)),
		Route:  []stages.Name{stages.Gate, stages.Apply},
		Inputs: p.engine.NewPayloads(),
	}
	if err := errors.Join(stages.OwnerSlot.Put(ctx, plan.Inputs, ownerOf(p.object)), p.noteCredentials(ctx, p.object, plan.Inputs)); err != nil || p.deleting() {
		return plan, err // Helm's own record is enough to uninstall: the chart may be long gone
	}
	if err := cmp.Or(refuseInvalidExpressions(p.object.Spec.HealthCheckExprs, p.object.Spec.DependsOn), p.refuseForeignSource(p.self)); err != nil {
		return plan, err
	}
	release := &helmspec.Release{Spec: p.object.Spec.HelmReleaseSpec, Carried: api.CarriedPatches(p.object.Annotations)}
	artifact, err := p.chart(ctx, release)
	if err == nil {
		err = p.addValues(ctx, plan.Inputs)
	}
	if err == nil {
		err = p.checkTarget(ctx)
	}
	if err != nil {
		return plan, err
	}
	spec := stages.Spec{Release: release, Plugins: p.options.Plugins.For(p.object.Namespace, p.object.Name)}
	spec.Kustomization.StrictPatches = p.options.StrictPatches

	plan.Revision = artifact.Revision
	plan.Route = stages.Route(stages.Work{Render: true, Chart: true, Plugins: spec.Plugins.Names(), Apply: true})
	if flux := p.object.Flux(); !flux.GetInstall().DisableWait || !flux.GetUpgrade().DisableWait {
		plan.Route = append(plan.Route, stages.Health)
	}
	return plan, errors.Join(stages.SourceSlot.Put(ctx, plan.Inputs, sourcespec.Source{Artifact: &artifact}), stages.SpecSlot.Put(ctx, plan.Inputs, spec))
}

// addValues reads spec.valuesFrom. It reads each object once, so that a run has one version of it.
func (p *releasePass) addValues(ctx context.Context, inputs *stages.Payloads) error {
	type answer struct {
		data map[string]string
		err  error
	}
	read := map[reference]answer{}
	var texts []stages.ValuesText
	for i, from := range p.object.Spec.ValuesFrom {
		name := client.ObjectKey{Namespace: p.object.Namespace, Name: from.Name}
		found, known := read[reference{from.Kind, from.Name}]
		if !known {
			found.data, found.err = p.readData(ctx, from.Kind, name)
			read[reference{from.Kind, from.Name}] = found
		}
		unresolved := func(why any) error {
			return &obstacle{helmspec.ValuesErrorReason, fmt.Sprintf("could not resolve %s chart values reference '%s' with key '%s': %v", from.Kind, name, from.GetValuesKey(), why)}
		}
		switch text, hasKey := found.data[from.GetValuesKey()]; {
		case apierrors.IsForbidden(found.err), apierrors.IsNotFound(found.err) && !from.Optional:
			return unresolved(found.err)
		case client.IgnoreNotFound(found.err) != nil:
			return found.err
		case !utf8.ValidString(text): // the record would hold other bytes
			return unresolved("the value is not UTF-8 text")
		case hasKey:
			texts = append(texts, stages.ValuesText{Index: i, Text: text, Secret: from.Kind == secretKind})
		case !from.Optional:
			return unresolved("key not found")
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return stages.ValuesSlot.Put(ctx, inputs, texts)
}

func (p *releasePass) checkTarget(ctx context.Context) error {
	_, err := p.options.Targets.ForRelease(ctx, p.object.Namespace, &p.object.Spec.HelmReleaseSpec)
	if unusable, ok := errors.AsType[*target.Error](err); ok {
		return &obstacle{helmspec.UnusableTargetReason, unusable.Error()}
	}
	return err
}

// takingOver returns plan with the newest run's render in place of its own.
func (p *releasePass) takingOver(plan engine.Plan) engine.Plan {
	rendered := p.run.Run[slices.IndexFunc(p.run.Run, func(entry store.Entry) bool { return entry.Next == string(stages.Gate) })]
	plan = takingOver(plan, rendered)
	plan.Reuses = cmp.Or(p.run.First().Reuses, plan.Reuses)
	delete(plan.Inputs.Digests, string(retriesSlot))
	return plan
}

// addHindsight adds the inputs that come from other runs. A change of them starts none.
func (p *releasePass) addHindsight(ctx context.Context, plan engine.Plan, reason trigger) error {
	defer spareTheRun(ctx)
	if err := p.countRetry(ctx, plan.Inputs, reason); err != nil || p.deleting() {
		return err
	}
	// While the inputs hold, so do a template's random values. A forced upgrade draws them anew.
	if unchanged := reason.repeats() || slices.Contains([]trigger{onRequest, onResume, onNewRevision}, reason); unchanged && !helmv2.ShouldHandleForceRequest(p.object.Flux()) {
		for _, slot := range []stages.Slot[helmspec.Answers]{stages.EarlierAnswersSlot, stages.AnswersSlot} {
			if _, found, err := payload(ctx, p.run, slot); err != nil {
				return err
			} else if found {
				stages.EarlierAnswersSlot.Refer(plan.Inputs, slot.Digest(p.engine.Payloads(p.run.Last())))
			}
		}
	}
	return p.addParentOrigins(ctx, p.self, p.run, plan.Inputs)
}
