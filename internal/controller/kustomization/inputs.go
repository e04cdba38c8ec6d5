package kustomization

import (
	"context"
	"errors"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// originKey is where an artifact's metadata names the commit that it was made from.
const originKey = "org.opencontainers.image.revision"

// gatherInputs is the one place where a run's inputs are read. Newest is the object's newest run.
func gatherInputs(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run) reconciler.Inputs {
	if controller.IsDeleted(k) {
		return newInputs(ctx, env, k) // deleting needs only the inventory: the source may be long gone
	}
	self := controller.ApplierOf(k)
	if err := reconciler.CheckSpec(env, self, validate.Kustomization(&k.Spec)); err != nil {
		return reconciler.Inputs{Err: err}
	}
	steps := reconciler.InputSteps{
		New:         func() reconciler.Inputs { return newInputs(ctx, env, k) },
		AddRender:   func(in *reconciler.Inputs) error { return addRender(ctx, env, k, in) },
		AddRollback: func(in *reconciler.Inputs) error { return addRollback(ctx, env, k, newest, in) },
	}
	if member := k.Spec.Member; member == nil || member.BackTo == "" {
		return steps.Gather(ctx, env, self, newest)
	}
	rollback, err := rollbackOfFleet(ctx, env, k, newest)
	hold := reconciler.Hold{Rollback: rollback}
	if err != nil {
		return reconciler.Inputs{Hold: hold, Err: err}
	}
	return steps.RolledBack(hold)
}

// newInputs returns the inputs that every run has.
func newInputs(ctx context.Context, env *controller.Env, k *api.Kustomization) reconciler.Inputs {
	in := reconciler.Inputs{Payloads: env.Engine.NewDeferredPayloads(), Work: stages.Work{Apply: true}}
	in.Err = errors.Join(stages.OwnerSlot.Put(ctx, in.Payloads, controller.OwnerOf(k)), putAgent(ctx, env, k, in.Payloads))
	return in
}

func addRender(ctx context.Context, env *controller.Env, k *api.Kustomization, in *reconciler.Inputs) error {
	artifact, origin, err := readArtifact(ctx, env, k)
	if err != nil {
		return err
	}
	spec := env.Options.SpecOf(k)
	var pinned *pins
	if hasRollout(k) {
		pinned, err = readPins(ctx, env, k)
		if err != nil {
			return err
		}
		if pinned.Artifact != artifact {
			origin = ""
		}
		artifact = pinned.Artifact
		spec = pinned.Renderer.SpecOf(k)
	}
	in.Revision = artifact.Revision
	if err := checkTarget(ctx, env, k); err != nil {
		return err
	}
	variables, err := variablesOf(ctx, env, k, pinned)
	if err != nil {
		return err
	}
	in.Work = applying(&k.Spec)
	in.Work.Render = true
	in.Work.Decrypt = k.Spec.Decryption != nil
	in.Work.Plugins = spec.Plugins.Names()
	if origin != "" {
		err = stages.SourceOriginSlot.Put(ctx, in.Payloads, origin)
	}
	err = errors.Join(err,
		stages.SourceSlot.Put(ctx, in.Payloads, sourcespec.Source{Artifact: &artifact}),
		stages.SpecSlot.Put(ctx, in.Payloads, spec),
		stages.VariablesSlot.Put(ctx, in.Payloads, variables),
		env.PutCredentials(ctx, in.Payloads, k.Namespace, credentialsOf(k)),
	)
	if err != nil || pinned == nil {
		return err
	}
	return pinned.complete(ctx, env, k, in.Payloads)
}

// applying returns the work that a spec asks for after its render.
func applying(spec *api.KustomizationSpec) stages.Work {
	hasLivePatch := slices.ContainsFunc(spec.Patches, func(patch api.Patch) bool { return patch.Live })
	return stages.Work{Apply: true, LivePatches: hasLivePatch, Health: spec.ChecksHealth()}
}

// readArtifact returns the files that the source offers, and the commit that they were made from, if the artifact names one.
func readArtifact(ctx context.Context, env *controller.Env, k *api.Kustomization) (_ filetree.Artifact, origin string, err error) {
	ref := controller.SourceOf(k.Namespace, &k.Spec)
	view, err := source.Get(ctx, env, ref)
	if apierrors.IsNotFound(err) {
		err = decision.NotReady(meta.ArtifactFailedReason, source.MissingPrefix+"'%s' not found", ref)
	}
	if err != nil {
		return filetree.Artifact{}, "", err
	}
	current, metadata, err := source.Artifact(ctx, env, view)
	return current, metadata[originKey], err
}

// checkTarget keeps a run that could not apply from adding to the inventory.
func checkTarget(ctx context.Context, env *controller.Env, k *api.Kustomization) error {
	if k.Spec.HasAgent() {
		return nil
	}
	_, err := env.TargetOf(ctx, k.Namespace, &k.Spec)
	if unusable, ok := errors.AsType[*target.Error](err); ok {
		return &decision.NotReadyError{Reason: badTargetReason(k), Message: unusable.Error(), FromDependency: true}
	}
	return err
}

// variablesOf returns the variables of a member as its rollout recorded them, and those of any other Kustomization as they are now.
func variablesOf(ctx context.Context, env *controller.Env, k *api.Kustomization, pinned *pins) (stages.Variables, error) {
	if pinned != nil {
		return pinned.readVariables(ctx, k)
	}
	return readVariables(ctx, k, func(ctx context.Context, namespace string, reference controller.Reference) (map[string]stages.Variable, error) {
		return reconciler.ReadData(ctx, env, namespace, reference)
	})
}

// dataReader returns the data of a ConfigMap or a Secret.
type dataReader func(ctx context.Context, namespace string, reference controller.Reference) (map[string]stages.Variable, error)

func readVariables(ctx context.Context, k *api.Kustomization, read dataReader) (stages.Variables, error) {
	variables, err := resolve.Variables(k.Spec.PostBuild, func(from kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		data, err := read(ctx, k.Namespace, controller.Reference{Kind: from.Kind, Name: from.Name})
		if from.Optional {
			err = client.IgnoreNotFound(err)
		}
		return data, err
	})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return variables, &decision.NotReadyError{Reason: meta.BuildFailedReason, Message: "post build failed: " + err.Error(), FromDependency: true}
	}
	return variables, err
}
