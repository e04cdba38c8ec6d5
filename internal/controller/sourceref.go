package controller

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

const (
	// originSlot is an input of a Kustomization's run whose artifact names the commit that it was made from.
	originSlot stages.Slot[string] = "source.origin"
	// originKey is where an artifact's metadata does so.
	originKey = "org.opencontainers.image.revision"

	// sourceAwaited begins Flux's messages for a source that is not there, or has no artifact yet.
	sourceAwaited = "Source "
)

func sourceOf(object *api.Kustomization) client.ObjectKey {
	return client.ObjectKey{Namespace: cmp.Or(object.Spec.SourceRef.Namespace, object.Namespace), Name: object.Spec.SourceRef.Name}
}

// cachedSource does not find a source of a kind that the cluster lacks.
func (a access) cachedSource(ctx context.Context, kind string, name client.ObjectKey) (sourceView, error) {
	if object := newSource(kind); object != nil {
		if err := a.client.Get(ctx, name, object); !apimeta.IsNoMatchError(err) {
			return viewOf(object), err
		}
	}
	return sourceView{}, apierrors.NewNotFound(schema.GroupResource{Resource: kind}, name.Name)
}

// artifact returns what a run would render now, and adds its origin to inputs.
func (p *pass) artifact(ctx context.Context, inputs *stages.Payloads) (filetree.Artifact, error) {
	kind, name := p.object.Spec.SourceRef.Kind, sourceOf(p.object)
	source, err := p.cachedSource(ctx, kind, name)
	if apierrors.IsNotFound(err) {
		err = &obstacle{meta.ArtifactFailedReason, fmt.Sprintf(sourceAwaited+"'%s/%s' not found", kind, name)}
	}
	if err != nil {
		return filetree.Artifact{}, err
	}
	artifact, metadata, err := p.offered(ctx, source)
	if err == nil && p.object.Spec.Member != nil {
		current := artifact
		if artifact, err = p.pinned(ctx, current); artifact != current {
			return artifact, err
		}
	}
	if origin := metadata[originKey]; err == nil && origin != "" {
		err = originSlot.Put(ctx, inputs, origin)
	}
	return artifact, err
}

func (a access) offered(ctx context.Context, source sourceView) (artifact filetree.Artifact, metadata map[string]string, err error) {
	switch shown := source.GetArtifact(); {
	case a.scope.keeps(source):
		known, err := a.readSource(ctx, source)
		if err != nil || known.artifact.exists() {
			return filetree.Artifact{Revision: known.artifact.Revision, Tree: known.artifact.Tree}, known.artifact.Metadata, err
		}
		if isComing(source) {
			return artifact, nil, fetching(source)
		}
	case shown != nil:
		tree, err := a.mirrored(ctx, source)
		return filetree.Artifact{Revision: shown.Revision, Tree: tree}, shown.Metadata, err
	}
	return artifact, nil, &obstacle{meta.ArtifactFailedReason, fmt.Sprintf(sourceAwaited+"artifact not found, waiting for '%s'", source)}
}

// isComing reports whether an artifact that the log lacks is about to be fetched
// again, as after a move from Flux. That is no failure of those who wait for it.
func isComing(source sourceView) bool {
	_, pinnable := source.pinned()
	return source.GetArtifact() != nil && (pinnable || !source.suspended) && readyOf(source.GetConditions()).Status != metav1.ConditionFalse
}

func fetching(source sourceView) *obstacle {
	return &obstacle{meta.ProgressingReason, fmt.Sprintf("Fetching the artifact of '%s'", source)}
}
