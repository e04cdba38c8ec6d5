package chartrepo

import (
	"context"
	"encoding/json"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	ociv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sluice-gitops/sluice/test/kit/registry"
)

// Helm's media types.
const (
	configType = "application/vnd.cncf.helm.config.v1+json"
	// LayerType is the one for an OCIRepository's layerSelector.
	LayerType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// Push stores a chart as helm push does, at FOLDER/NAME:VERSION, and returns the
// manifest's digest. A HelmRepository finds it with the URL to.Repository(folder).
func Push(ctx context.Context, to *registry.Registry, folder string, files Files) (string, error) {
	packed, err := files.Package()
	if err != nil {
		return "", err
	}
	metadata, _ := files.Metadata() // Package has read it
	config, err := json.Marshal(metadata)
	if err != nil {
		return "", err
	}
	tag, err := name.NewTag(path.Join(to.Admin, folder, metadata.Name) + ":" + strings.ReplaceAll(metadata.Version, "+", "_"))
	if err != nil {
		return "", err
	}
	var blobs []ociv1.Descriptor
	for _, blob := range []ociv1.Layer{static.NewLayer(config, configType), static.NewLayer(packed, LayerType)} {
		descriptor, err := partial.Descriptor(blob)
		if err == nil {
			err = remote.WriteLayer(tag.Repository, blob, remote.WithContext(ctx))
		}
		if err != nil {
			return "", err
		}
		blobs = append(blobs, *descriptor)
	}
	manifest, err := json.Marshal(ociv1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: blobs[0], Layers: blobs[1:],
		Annotations: map[string]string{"org.opencontainers.image.title": metadata.Name, "org.opencontainers.image.version": metadata.Version},
	})
	if err != nil {
		return "", err
	}
	digest, _, err := ociv1.SHA256(strings.NewReader(string(manifest)))
	if err != nil {
		return "", err
	}
	return digest.String(), remote.Put(tag, rawManifest(manifest), remote.WithContext(ctx))
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error) { return m, nil }

func (rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
