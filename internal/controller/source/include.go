package source

import (
	"context"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/graph"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// The reasons of the IncludeUnavailable condition. The last is Sluice's own.
const (
	includeNotFoundReason = "NotFound"
	noArtifactReason      = "NoArtifact"
	includeCycleReason    = "IncludeCycle"
)

// resolveIncludes returns the trees that a GitRepository includes and their artifacts, or a [decision.NotReadyError].
func resolveIncludes(ctx context.Context, env *controller.Env, view sourcespec.View) (includes []sourcespec.Include, artifacts []*meta.Artifact, err error) {
	for _, entry := range view.Input.Git.Spec.Include {
		name := entry.GitRepositoryRef.Name
		included, found, err := getFetched(ctx, env, controller.NewRef(sourcev1.GitRepositoryKind, view.GetNamespace(), name))
		if err != nil {
			return nil, nil, err
		}
		if !found {
			return nil, nil, decision.NotReady(includeNotFoundReason, "the included GitRepository '%s' is not found", name)
		}
		// Each member of a cycle would start a fetch of the next with a larger tree, without end.
		includedBy := func(name string) []string { return cachedIncludes(ctx, env, view.GetNamespace(), name) }
		if back := graph.Path(name, view.GetName(), includedBy); back != nil {
			return nil, nil, decision.NotReady(includeCycleReason, "spec.include forms a cycle: %s -> %s", view.GetName(), strings.Join(back, " -> "))
		}
		known, err := readRecord(ctx, env, included)
		switch {
		case err != nil:
			return nil, nil, err
		case !known.artifact.Exists() && willBeRefetched(env, included):
			return nil, nil, Fetching(included)
		case !known.artifact.Exists() || included.GetArtifact() == nil:
			return nil, nil, decision.NotReady(noArtifactReason, "no artifact available for include '%s'", name)
		}
		includes = append(includes, sourcespec.ResolveInclude(entry, known.artifact.Tree))
		artifacts = append(artifacts, included.GetArtifact())
	}
	return includes, artifacts, nil
}

func cachedIncludes(ctx context.Context, env *controller.Env, namespace, name string) (names []string) {
	repository := &sourcev1.GitRepository{}
	if env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, repository) != nil {
		return nil
	}
	for _, included := range includesOf(repository) {
		names = append(names, included.Name)
	}
	return names
}

func includesOf(object client.Object) (names []client.ObjectKey) {
	repository, _ := object.(*sourcev1.GitRepository)
	for _, entry := range repository.Spec.Include {
		names = append(names, client.ObjectKey{Namespace: repository.Namespace, Name: entry.GitRepositoryRef.Name})
	}
	return names
}

func (c *fetcher) watchIncludes(ctx context.Context, mgr manager.Manager, control *builder.Builder) error {
	includers, err := c.env.Index(ctx, mgr, &sourcev1.GitRepository{}, "include", includesOf)
	control.Watches(&sourcev1.GitRepository{}, handler.EnqueueRequestsFromMapFunc(includers), OnNewOffer(c.env))
	return err
}
