package cosign

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"google.golang.org/protobuf/encoding/protojson"
)

// The annotations of a layer in the older format.
const (
	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	logEntryAnnotation    = "dev.sigstore.cosign/bundle"
)

// signature is a signature of either format, as a bundle. Nothing in it is verified yet.
type signature struct {
	bundle *protobundle.Bundle
	// subject returns the policy that ties the signature to the artifact: whoever can push can move it to another one.
	subject func() verify.ArtifactPolicyOption
}

// parseBundle reads a bundle whose statement has the artifact as a subject.
func parseBundle(artifact name.Digest, content []byte, _ map[string]string) (signature, error) {
	algorithm, encoded, _ := strings.Cut(artifact.DigestStr(), ":")
	digest, err := hex.DecodeString(encoded)
	parsed := &protobundle.Bundle{}
	subject := func() verify.ArtifactPolicyOption { return verify.WithArtifactDigest(algorithm, digest) }
	return signature{parsed, subject}, errors.Join(err, protojson.Unmarshal(content, parsed))
}

// parseSimpleSigning reads the older format, in which a small document that names the artifact is signed.
func parseSimpleSigning(artifact name.Digest, document []byte, annotations map[string]string) (signature, error) {
	var claim struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	if err := json.Unmarshal(document, &claim); err != nil || claim.Critical.Image.Digest != artifact.DigestStr() {
		return signature{}, errors.New("it names another artifact")
	}
	signed, err := base64.StdEncoding.DecodeString(annotations[signatureAnnotation])
	digest := sha256.Sum256(document)
	converted := &protobundle.Bundle{
		MediaType: bundleType + "+json;version=0.1", // the last version that needs no proof of inclusion
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
			MessageDigest: &protocommon.HashOutput{Algorithm: protocommon.HashAlgorithm_SHA2_256, Digest: digest[:]},
			Signature:     signed,
		}},
		VerificationMaterial: &protobundle.VerificationMaterial{TlogEntries: parseLogEntry(annotations[logEntryAnnotation])},
	}
	if block, _ := pem.Decode([]byte(annotations[certificateAnnotation])); block != nil {
		converted.VerificationMaterial.Content = &protobundle.VerificationMaterial_Certificate{Certificate: &protocommon.X509Certificate{RawBytes: block.Bytes}}
	}
	subject := func() verify.ArtifactPolicyOption { return verify.WithArtifact(bytes.NewReader(document)) }
	return signature{converted, subject}, err
}

// parseLogEntry reads Rekor's promise to include a signature. It returns nothing for a malformed one.
func parseLogEntry(annotation string) []*protorekor.TransparencyLogEntry {
	var promise struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body           []byte `json:"body"`
			IntegratedTime int64  `json:"integratedTime"`
			LogIndex       int64  `json:"logIndex"`
			LogID          string `json:"logID"`
		}
	}
	var body struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	err := json.Unmarshal([]byte(annotation), &promise)
	logID, idErr := hex.DecodeString(promise.Payload.LogID)
	if errors.Join(err, idErr, json.Unmarshal(promise.Payload.Body, &body)) != nil {
		return nil
	}
	return []*protorekor.TransparencyLogEntry{{
		LogIndex:          promise.Payload.LogIndex,
		LogId:             &protocommon.LogId{KeyId: logID},
		KindVersion:       &protorekor.KindVersion{Kind: body.Kind, Version: body.APIVersion},
		IntegratedTime:    promise.Payload.IntegratedTime,
		InclusionPromise:  &protorekor.InclusionPromise{SignedEntryTimestamp: promise.SignedEntryTimestamp},
		CanonicalizedBody: promise.Payload.Body,
	}}
}
