// Package cosign checks an OCI artifact's signatures against public keys. Start at [Verify].
//
// It reads both of cosign's formats: a Sigstore bundle that refers to the artifact, and the older tag that ends in
// .sig. Like Flux with a key, it consults no transparency log.
package cosign

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	signatureAnnotation = "dev.cosignproject.cosign/signature"
	bundleType          = "application/vnd.dev.sigstore.bundle"
	statementType       = "application/vnd.in-toto+json"
	// maxClaim bounds a signed document, which is read into memory.
	maxClaim = 16 << 20
)

// ErrUnverified means that the registry answered, and has no valid signature by a trusted key.
var ErrUnverified = errors.New("no trusted key has signed it")

// claim is a signed statement about artifacts.
type claim struct {
	message    []byte
	signatures [][]byte
	// subjects are the digests that message names.
	subjects []string
}

type verifier struct {
	artifact name.Digest
	keys     []Key
	options  []remote.Option
}

// Verify returns nil only if one of keys has signed a claim that names artifact's digest.
func Verify(artifact name.Digest, keys []Key, options ...remote.Option) error {
	v := verifier{artifact, keys, options}
	manifests, readErr := v.referrers()
	if hasStatus(readErr, http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotImplemented) {
		readErr = nil // some proxies refuse the referrers API, and the .sig tag may still have a signature
	}
	manifests = slices.Insert(manifests, 0, name.Reference(artifact.Context().Tag(strings.Replace(artifact.DigestStr(), ":", "-", 1)+".sig")))
	for _, manifest := range manifests {
		verified, err := v.check(manifest)
		if verified {
			return nil
		}
		if !hasStatus(err, http.StatusNotFound) {
			readErr = errors.Join(readErr, err)
		}
	}
	if readErr != nil {
		return fmt.Errorf("reading signatures: %w", readErr)
	}
	return ErrUnverified
}

func hasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && slices.Contains(statuses, refusal.StatusCode)
}

// referrers returns every manifest that refers to the artifact, since not every registry reports their types.
func (v verifier) referrers() ([]name.Reference, error) {
	index, err := remote.Referrers(v.artifact, v.options...)
	if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	var manifests []name.Reference
	for _, referrer := range listed.Manifests {
		manifests = append(manifests, v.artifact.Context().Digest(referrer.Digest.String()))
	}
	return manifests, nil
}

// check reports whether a layer of a manifest is a trusted signature of the artifact.
func (v verifier) check(reference name.Reference) (verified bool, readErr error) {
	descriptor, err := remote.Get(reference, v.options...)
	if err != nil {
		return false, err
	}
	var manifest v1.Manifest
	_ = json.Unmarshal(descriptor.Manifest, &manifest) // a malformed manifest has no signatures
	for _, layer := range manifest.Layers {
		isBundle := strings.HasPrefix(string(layer.MediaType), bundleType)
		isSignature := isBundle || layer.Annotations[signatureAnnotation] != ""
		if !isSignature || layer.Size > maxClaim {
			continue
		}
		content, err := v.read(layer)
		switch {
		case err != nil:
			readErr = err
		case isBundle && v.trusts(bundleClaim(content)), !isBundle && v.trusts(simpleClaim(content, layer.Annotations[signatureAnnotation])):
			return true, nil
		}
	}
	return false, readErr
}

func (v verifier) read(descriptor v1.Descriptor) ([]byte, error) {
	layer, err := remote.Layer(v.artifact.Context().Digest(descriptor.Digest.String()), v.options...)
	if err != nil {
		return nil, err
	}
	blob, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(io.LimitReader(blob, maxClaim))
}

// trusts also checks the subject: whoever can push can move a signature to another artifact.
func (v verifier) trusts(c claim) bool {
	return slices.Contains(c.subjects, v.artifact.DigestStr()) && slices.ContainsFunc(v.keys, func(key Key) bool {
		return slices.ContainsFunc(c.signatures, func(signature []byte) bool { return key.verifies(c.message, signature) })
	})
}

// simpleClaim reads the "simple signing" format. A claim that is malformed is empty.
func simpleClaim(payload []byte, encodedSignature string) claim {
	var simple struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	signature, err := base64.StdEncoding.DecodeString(encodedSignature)
	if err != nil || json.Unmarshal(payload, &simple) != nil {
		return claim{}
	}
	return claim{message: payload, signatures: [][]byte{signature}, subjects: []string{simple.Critical.Image.Digest}}
}

// bundleClaim reads the in-toto statement in a bundle's DSSE envelope.
func bundleClaim(content []byte) claim {
	var bundle struct {
		Envelope struct {
			Payload     []byte `json:"payload"`
			PayloadType string `json:"payloadType"`
			Signatures  []struct {
				Sig []byte `json:"sig"`
			} `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	var statement struct {
		Subject []struct {
			Digest map[string]string `json:"digest"`
		} `json:"subject"`
	}
	envelope := &bundle.Envelope
	if json.Unmarshal(content, &bundle) != nil || envelope.PayloadType != statementType || json.Unmarshal(envelope.Payload, &statement) != nil {
		return claim{}
	}
	c := claim{message: fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(statementType), statementType, len(envelope.Payload), envelope.Payload)}
	for _, signature := range envelope.Signatures {
		c.signatures = append(c.signatures, signature.Sig)
	}
	for _, subject := range statement.Subject {
		for algorithm, hex := range subject.Digest {
			c.subjects = append(c.subjects, algorithm+":"+hex)
		}
	}
	return c
}
