package controller

import (
	"context"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// The reasons of the IncludeUnavailable condition. The last is Sluice's own.
const (
	includeNotFoundReason = "NotFound"
	noArtifactReason      = "NoArtifact"
	includeCycleReason    = "IncludeCycle"
)

func includesOf(repository *sourcev1.GitRepository) (names []client.ObjectKey) {
	for _, entry := range repository.Spec.Include {
		names = append(names, client.ObjectKey{Namespace: repository.Namespace, Name: entry.GitRepositoryRef.Name})
	}
	return names
}

// resolveIncludes adds the included trees to a GitRepository's input. It returns
// their artifacts, or an [obstacle].
func (p *sourcePass) resolveIncludes(ctx context.Context) (artifacts []*meta.Artifact, err error) {
	git := p.source.input.Git
	if git == nil {
		return nil, nil
	}
	for _, entry := range git.Spec.Include {
		name := client.ObjectKey{Namespace: p.source.GetNamespace(), Name: entry.GitRepositoryRef.Name}
		other, err := p.cachedSource(ctx, sourcev1.GitRepositoryKind, name)
		if apierrors.IsNotFound(err) || err == nil && !p.scope.keeps(other) {
			return nil, &obstacle{includeNotFoundReason, fmt.Sprintf("the included GitRepository '%s' is not found", name.Name)}
		}
		if err != nil {
			return nil, err
		}
		// Each member of a cycle would wake the next with a larger tree, without end.
		if cycle := p.includesBack(ctx, name, map[client.ObjectKey]bool{}); cycle != nil {
			return nil, &obstacle{includeCycleReason, fmt.Sprintf("spec.include forms a cycle: %s -> %s", p.source.GetName(), strings.Join(cycle, " -> "))}
		}
		known, err := p.readSource(ctx, other)
		switch {
		case err != nil:
			return nil, err
		case !known.artifact.exists() && isComing(other):
			return nil, fetching(other)
		case !known.artifact.exists() || other.GetArtifact() == nil:
			return nil, &obstacle{noArtifactReason, fmt.Sprintf("no artifact available for include '%s'", name.Name)}
		}
		git.Includes = append(git.Includes, sourcespec.ResolveInclude(entry, known.artifact.Tree))
		artifacts = append(artifacts, other.GetArtifact())
	}
	return artifacts, nil
}

// includesBack returns a chain of includes from start to the pass's own source.
func (p *sourcePass) includesBack(ctx context.Context, start client.ObjectKey, visited map[client.ObjectKey]bool) []string {
	if start == p.source.name() {
		return []string{start.Name}
	}
	repository := &sourcev1.GitRepository{}
	if visited[start] || p.client.Get(ctx, start, repository) != nil {
		return nil
	}
	visited[start] = true
	for _, next := range includesOf(repository) {
		if rest := p.includesBack(ctx, next, visited); rest != nil {
			return append([]string{start.Name}, rest...)
		}
	}
	return nil
}
