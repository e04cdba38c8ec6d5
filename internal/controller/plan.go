package controller

import (
	"cmp"
	"context"
	"errors"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// obstacle is something in the cluster that keeps a run from starting or applying.
type obstacle struct {
	// reason is that of the Ready condition.
	reason  string
	message string
}

func (o *obstacle) Error() string { return o.message }

// stalls reports whether only a change of the spec can remove the obstacle.
func (o *obstacle) stalls() bool {
	return o.reason == unsupportedReason || o.reason == accessDeniedReason || o.reason == meta.InvalidCELExpressionReason
}

// plan assembles the run that would start now, or returns an [obstacle]. It is
// the one place where inputs are gathered; any that differs starts a new run.
func (p *pass) plan(ctx context.Context) (engine.Plan, error) {
	plan := engine.Plan{
		Object: RunKey(p.object),
		Route:  []stages.Name{stages.Gate, stages.Apply},
		Inputs: p.engine.Sketch(),
	}
	if err := errors.Join(stages.OwnerSlot.Put(ctx, plan.Inputs, ownerOf(p.object)), p.addAgent(ctx, plan.Inputs)); err != nil || p.deleting() {
		return plan, err // deleting needs only the inventory: the source may be long gone
	}
	if err := cmp.Or(refuseUnsupported(&p.object.Spec), refuseInvalidExpressions(p.object.Spec.HealthCheckExprs, p.object.Spec.DependsOn), p.refuseForeignSource(applierOf(p.object))); err != nil {
		return plan, err
	}
	var err error
	if p.rollback, err = p.askedRollback(ctx); err != nil {
		return plan, err
	}
	if p.rollback != nil {
		p.sourceRevision = p.rollback.While
		if err := p.checkTarget(ctx, p.sourceRevision); err != nil {
			return plan, err
		}
		return p.planRollback(ctx, plan, *p.rollback)
	}
	return p.planRender(ctx, plan)
}

func (p *pass) planRender(ctx context.Context, plan engine.Plan) (engine.Plan, error) {
	artifact, err := p.artifact(ctx, plan.Inputs)
	if err != nil {
		return plan, err
	}
	p.sourceRevision = artifact.Revision
	if err := p.checkTarget(ctx, artifact.Revision); err != nil {
		return plan, err
	}
	variables, err := p.variables(ctx, artifact.Revision)
	if err != nil {
		return plan, err
	}
	spec := stages.Spec{Kustomization: p.object.Spec, LenientVariables: p.options.LenientVariables, NoRemoteBases: p.options.NoRemoteBases}
	spec.Kustomization.StrictPatches = spec.Kustomization.StrictPatches || p.options.StrictPatches
	spec.Plugins = p.options.Plugins.For(p.object.Namespace, p.object.Spec.OwnerName(p.object.Name))

	plan.Revision = artifact.Revision
	plan.Route = stages.Route(stages.Work{Render: true, Decrypt: spec.Kustomization.Decryption != nil, Plugins: spec.Plugins.Names(), Apply: true, Health: checksHealth(p.object)})
	return plan, errors.Join(
		stages.SourceSlot.Put(ctx, plan.Inputs, sourcespec.Source{Artifact: &artifact}),
		stages.SpecSlot.Put(ctx, plan.Inputs, spec),
		p.noteCredentials(ctx, p.object, plan.Inputs),
		stages.VariablesSlot.Put(ctx, plan.Inputs, variables),
	)
}

func checksHealth(object *api.Kustomization) bool {
	return object.Spec.Wait || len(object.Spec.HealthChecks) > 0
}

// variables blames a dependency that is not ready before a ConfigMap or Secret
// that is missing, since the one usually brings the other.
func (p *pass) variables(ctx context.Context, revision string) (stages.Variables, error) {
	variables, err := resolve.Variables(p.object.Spec.PostBuild, func(reference kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		values, err := p.readVariables(ctx, reference)
		if reference.Optional {
			err = client.IgnoreNotFound(err)
		}
		return values, err
	})
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return variables, err
	}
	missing := &obstacle{meta.BuildFailedReason, "post build failed: " + err.Error()}
	blocked, err := p.checkDependencies(ctx, revision)
	if err != nil {
		return variables, err
	}
	return variables, cmp.Or(blocked, missing)
}

func (p *pass) readVariables(ctx context.Context, reference kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
	data, err := p.readData(ctx, reference.Kind, client.ObjectKey{Namespace: p.object.Namespace, Name: reference.Name})
	variables := make(map[string]stages.Variable, len(data))
	for name, value := range data {
		variables[name] = stages.Variable{Value: value}
	}
	return variables, err
}
