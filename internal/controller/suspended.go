package controller

import (
	"context"
	"errors"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// hold keeps a suspended source at its artifact. If the log lacks that, as after
// a move from Flux, it is fetched once: to resume would bring a newer one.
func (p *sourcePass) hold(ctx context.Context) (time.Duration, error) {
	p.showOutcome()
	p.source.state().suspended()
	*p.source.observedGeneration = p.source.GetGeneration()
	pinned, possible := p.source.pinned()
	if p.known.artifact.exists() || !possible || pinned.Chart != nil && !p.resolvePinned(ctx, pinned.Chart) {
		return 0, errors.Join(p.known.supersede(ctx, "the source is suspended"), p.save(ctx))
	}
	inputs, err := p.newInputs(ctx, pinned)
	if err != nil {
		return 0, err
	}
	return p.advance(ctx, inputs, nil)
}

// pinned returns what fetches the very artifact in the status, if anything can.
func (v sourceView) pinned() (sourcespec.Source, bool) {
	if v.GetArtifact() == nil {
		return sourcespec.Source{}, false
	}
	revision := v.GetArtifact().Revision
	digest := revision[strings.LastIndex(revision, "@")+1:]
	algorithm, hash, _ := strings.Cut(digest, ":")
	switch object := v.sourceObject.(type) {
	case *sourcev1.GitRepository:
		git, status := *v.input.Git, object.Status
		git.Spec.Reference, git.Spec.Include = &sourcev1.GitRepositoryRef{Commit: hash}, nil
		git.Spec.Ignore, git.Spec.SparseCheckout = status.ObservedIgnore, status.ObservedSparseCheckout
		git.Spec.RecurseSubmodules = status.ObservedRecurseSubmodules
		return sourcespec.Source{Git: &git}, algorithm == "sha1" && hash != "" && len(status.ObservedInclude) == 0
	case *sourcev1.OCIRepository:
		oci, status := *v.input.OCI, object.Status
		oci.Spec.Reference = &sourcev1.OCIRepositoryRef{Digest: digest}
		oci.Spec.Ignore, oci.Spec.LayerSelector = status.ObservedIgnore, status.ObservedLayerSelector
		return sourcespec.Source{OCI: &oci}, hash != ""
	case *sourcev1.HelmChart:
		return pinnedChart(object, v.GetArtifact())
	}
	return sourcespec.Source{}, false
}
