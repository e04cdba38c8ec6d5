package cosign

import (
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	bundleType = "application/vnd.dev.sigstore.bundle"
	// maxLayer bounds a signed document, which is read into memory.
	maxLayer = 16 << 20
)

// finder reads the signatures of one artifact from its repository.
type finder struct {
	artifact name.Digest
	options  []remote.Option
}

// signatures yields each signature, and each error of the registry. It passes over what is malformed.
func (f finder) signatures() iter.Seq2[signature, error] {
	return func(yield func(signature, error) bool) {
		tag := f.artifact.Context().Tag(strings.Replace(f.artifact.DigestStr(), ":", "-", 1) + ".sig")
		if !f.yieldFrom(tag, yield) {
			return
		}
		referrers, err := f.referrers()
		// Some proxies refuse the referrers API.
		if err != nil && !hasStatus(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotImplemented) {
			yield(signature{}, err)
		}
		for _, referrer := range referrers {
			if !f.yieldFrom(f.artifact.Context().Digest(referrer.Digest.String()), yield) {
				return
			}
		}
	}
}

// referrers returns every manifest that refers to the artifact, since not every registry reports their types.
func (f finder) referrers() ([]v1.Descriptor, error) {
	index, err := remote.Referrers(f.artifact, f.options...)
	if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	return listed.Manifests, nil
}

// yieldFrom yields the signatures in the layers of a manifest, and reports whether to go on.
func (f finder) yieldFrom(reference name.Reference, yield func(signature, error) bool) bool {
	descriptor, err := remote.Get(reference, f.options...)
	if err != nil {
		return hasStatus(err, http.StatusNotFound) || yield(signature{}, err)
	}
	var manifest v1.Manifest
	_ = json.Unmarshal(descriptor.Manifest, &manifest) // a malformed manifest has no signatures
	for _, layer := range manifest.Layers {
		parse := parserOf(layer)
		if parse == nil || layer.Size > maxLayer {
			continue
		}
		content, err := f.read(layer)
		if err != nil {
			if !hasStatus(err, http.StatusNotFound) && !yield(signature{}, err) {
				return false
			}
			continue
		}
		signed, err := parse(f.artifact, content, layer.Annotations)
		if err == nil && !yield(signed, nil) {
			return false
		}
	}
	return true
}

// parserOf returns nil for a layer that is no signature.
func parserOf(layer v1.Descriptor) func(artifact name.Digest, content []byte, annotations map[string]string) (signature, error) {
	switch {
	case strings.HasPrefix(string(layer.MediaType), bundleType):
		return parseBundle
	case layer.Annotations[signatureAnnotation] != "":
		return parseSimpleSigning
	}
	return nil
}

func (f finder) read(descriptor v1.Descriptor) ([]byte, error) {
	layer, err := remote.Layer(f.artifact.Context().Digest(descriptor.Digest.String()), f.options...)
	if err != nil {
		return nil, err
	}
	blob, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(io.LimitReader(blob, maxLayer))
}

func hasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && slices.Contains(statuses, refusal.StatusCode)
}
