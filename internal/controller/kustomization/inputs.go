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

// runInputs is what a run would start with now. Any payload that differs from the newest run's starts a new run.
type runInputs struct {
	payloads *stages.Payloads
	work     stages.Work
	// revision is the one that the run would apply, and sourceRevision the one that the source offers.
	revision       string
	sourceRevision string
	hold           reconciler.Hold
	// err says why the rest is incomplete. It may be a [decision.NotReadyError].
	err error
}

// gatherInputs is the one place where a run's inputs are read. Newest is the object's newest run.
func gatherInputs(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run) runInputs {
	in := newInputs(ctx, env, k)
	if in.err != nil || controller.IsDeleted(k) {
		return in // deleting needs only the inventory: the source may be long gone
	}
	in.err = reconciler.CheckSpec(env, controller.ApplierOf(k), validate.Kustomization(&k.Spec))
	if in.err != nil {
		return in
	}
	if member := k.Spec.Member; member != nil && member.BackTo != "" {
		in.hold.Rollback, in.err = rollbackOfFleet(ctx, env, k, newest)
		if in.err == nil {
			in.err = in.addRollback(ctx, env, k, newest)
		}
		return in
	}
	in.err = in.addRender(ctx, env, k)
	return duringRollback(ctx, env, k, newest, in)
}

// newInputs returns the inputs that every run has.
func newInputs(ctx context.Context, env *controller.Env, k *api.Kustomization) runInputs {
	in := runInputs{payloads: env.Engine.NewDeferredPayloads(), work: stages.Work{Apply: true}}
	in.err = errors.Join(stages.OwnerSlot.Put(ctx, in.payloads, controller.OwnerOf(k)), putAgent(ctx, env, k, in.payloads))
	return in
}

func (in *runInputs) addRender(ctx context.Context, env *controller.Env, k *api.Kustomization) error {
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
	in.revision = artifact.Revision
	in.sourceRevision = artifact.Revision
	if err := checkTarget(ctx, env, k); err != nil {
		return err
	}
	variables, err := variablesOf(ctx, env, k, pinned)
	if err != nil {
		return err
	}
	in.work = applying(&k.Spec)
	in.work.Render = true
	in.work.Decrypt = k.Spec.Decryption != nil
	in.work.Plugins = spec.Plugins.Names()
	if origin != "" {
		err = stages.SourceOriginSlot.Put(ctx, in.payloads, origin)
	}
	err = errors.Join(err,
		stages.SourceSlot.Put(ctx, in.payloads, sourcespec.Source{Artifact: &artifact}),
		stages.SpecSlot.Put(ctx, in.payloads, spec),
		stages.VariablesSlot.Put(ctx, in.payloads, variables),
		env.PutCredentials(ctx, in.payloads, k.Namespace, credentialsOf(k)),
	)
	if err != nil || pinned == nil {
		return err
	}
	return pinned.complete(ctx, env, k, in.payloads)
}

// applying returns the work that a spec asks for after its render.
func applying(spec *api.KustomizationSpec) stages.Work {
	hasLivePatch := slices.ContainsFunc(spec.Patches, func(patch api.Patch) bool { return patch.Live })
	return stages.Work{Apply: true, LivePatches: hasLivePatch, Health: checksHealth(spec)}
}

func checksHealth(spec *api.KustomizationSpec) bool { return spec.Wait || len(spec.HealthChecks) > 0 }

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
	_, err := env.Options.Targets.For(ctx, k.Namespace, &k.Spec)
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
