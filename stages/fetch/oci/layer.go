package oci

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	ociv1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/registry"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
)

// listArtifact lists the layer that selector chooses.
func listArtifact(ctx context.Context, s *session.Session, from registry.Client, artifact name.Digest, selector sourcev1.OCILayerSelector) (listed snapshot.Listing, err error) {
	manifest, err := from.Manifest(artifact)
	if err != nil {
		return listed, err
	}
	listed.Details.Metadata = manifest.Annotations
	layer, err := selectLayer(manifest.Layers, selector)
	if err != nil {
		return listed, err
	}
	archive, err := registry.DownloadLayer(s, from, layer)
	if err != nil {
		return listed, err
	}
	if selector.Operation == sourcev1.OCILayerCopy {
		listed.Details.Archive, listed.Entries, err = copyLayer(ctx, s, archive)
		return listed, err
	}
	listed.Filtered = true
	listed.Entries, err = s.Unpack(ctx, archive)
	if errors.Is(err, session.ErrNotArchive) {
		err = failure.Newf(sourcev1.OCILayerOperationFailedReason, "the layer of type %s: %w", layer.MediaType, session.ErrNotArchive)
	}
	return listed, err
}

func selectLayer(layers []ociv1.Descriptor, selector sourcev1.OCILayerSelector) (ociv1.Descriptor, error) {
	i := slices.IndexFunc(layers, func(layer ociv1.Descriptor) bool {
		return selector.MediaType == "" || string(layer.MediaType) == selector.MediaType
	})
	switch {
	case !slices.Contains([]string{"", sourcev1.OCILayerExtract, sourcev1.OCILayerCopy}, selector.Operation):
		return ociv1.Descriptor{}, failure.Newf(sourcev1.OCILayerOperationFailedReason, "spec.layerSelector.operation must be extract or copy")
	case len(layers) == 0:
		return ociv1.Descriptor{}, failure.Newf(sourcev1.OCILayerOperationFailedReason, "the artifact has no layer")
	case i < 0:
		return ociv1.Descriptor{}, failure.Newf(sourcev1.OCILayerOperationFailedReason, "the artifact has no layer of type %s", selector.MediaType)
	case layers[i].Size > limits.MaxDownload:
		return ociv1.Descriptor{}, limits.Exceeded("the layer", limits.MaxDownload)
	}
	return layers[i], nil
}

// copyLayer stores a layer unchanged, and lists the files in it. No ignore rules apply to those.
func copyLayer(ctx context.Context, s *session.Session, layer io.Reader) (stored string, entries []snapshot.Entry, err error) {
	content, err := limits.ReadFile(layer, 0, "a layer to copy")
	if err != nil {
		return "", nil, err
	}
	entries, err = s.Unpack(ctx, bytes.NewReader(content))
	if err != nil && !errors.Is(err, session.ErrNotArchive) {
		return "", nil, err
	}
	stored, err = s.Payloads.Content.Put(ctx, content)
	return stored, entries, err
}
