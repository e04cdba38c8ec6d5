package fetch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	ociv1 "github.com/google/go-containerregistry/pkg/v1"
	ociremote "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"github.com/sluice-gitops/sluice/stages"
)

// listArtifact lists the layer that selector chooses.
func (f *fetcher) listArtifact(ctx context.Context, from registry, artifact name.Digest, selector sourcev1.OCILayerSelector) (listed listing, err error) {
	manifest, err := from.manifest(artifact)
	if err != nil {
		return listed, err
	}
	listed.details.Metadata = manifest.Annotations
	layer, err := selectLayer(manifest.Layers, selector)
	if err != nil {
		return listed, err
	}
	archive, err := f.downloadLayer(from, layer)
	if err != nil {
		return listed, err
	}
	if selector.Operation == sourcev1.OCILayerCopy {
		listed.details.Archive, listed.entries, err = f.copyLayer(ctx, archive)
		return listed, err
	}
	listed.filtered = true
	if listed.entries, err = f.unpack(ctx, archive); errors.Is(err, errNoArchive) {
		err = failf(sourcev1.OCILayerOperationFailedReason, "the layer of type %s: %w", layer.MediaType, errNoArchive)
	}
	return listed, err
}

func (r registry) manifest(artifact name.Digest) (*ociv1.Manifest, error) {
	image, err := ociremote.Image(artifact, r.options...)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, stages.Fail(sourcev1.OCILayerOperationFailedReason, err)
	}
	return manifest, nil
}

func selectLayer(layers []ociv1.Descriptor, selector sourcev1.OCILayerSelector) (ociv1.Descriptor, error) {
	i := slices.IndexFunc(layers, func(layer ociv1.Descriptor) bool {
		return selector.MediaType == "" || string(layer.MediaType) == selector.MediaType
	})
	switch {
	case !slices.Contains([]string{"", sourcev1.OCILayerExtract, sourcev1.OCILayerCopy}, selector.Operation):
		return ociv1.Descriptor{}, failf(sourcev1.OCILayerOperationFailedReason, "spec.layerSelector.operation must be extract or copy")
	case len(layers) == 0:
		return ociv1.Descriptor{}, failf(sourcev1.OCILayerOperationFailedReason, "the artifact has no layer")
	case i < 0:
		return ociv1.Descriptor{}, failf(sourcev1.OCILayerOperationFailedReason, "the artifact has no layer of type %s", selector.MediaType)
	case layers[i].Size > maxDownload:
		return ociv1.Descriptor{}, overLimit("the layer", maxDownload)
	}
	return layers[i], nil
}

// downloadLayer asks the repository itself, never the other URLs that a manifest may give for a layer.
func (f *fetcher) downloadLayer(from registry, descriptor ociv1.Descriptor) (io.Reader, error) {
	expected, err := digest.Parse(descriptor.Digest.String())
	if err != nil {
		return nil, stages.Fail(sourcev1.OCILayerOperationFailedReason, err)
	}
	layer, err := ociremote.Layer(from.repository.Digest(expected.String()), from.options...)
	if err != nil {
		return nil, err
	}
	blob, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return f.download(blob, descriptor.Size, expected)
}

// copyLayer stores a layer as it is. A Kustomization reads what it unpacks to, with no ignore rules.
func (f *fetcher) copyLayer(ctx context.Context, layer io.Reader) (stored string, entries []entry, err error) {
	content, err := readWhole(layer, 0, "a layer to copy")
	if err != nil {
		return "", nil, err
	}
	if entries, err = f.unpack(ctx, bytes.NewReader(content)); err != nil && !errors.Is(err, errNoArchive) {
		return "", nil, err
	}
	stored, err = f.payloads.Content.Put(ctx, content)
	return stored, entries, err
}
