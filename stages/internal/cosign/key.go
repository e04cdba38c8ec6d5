package cosign

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

var errOtherKey = errors.New("it is by no trusted key")

// Key is a trusted public key.
type Key struct {
	name string
	// verifiers has two, since cosign 2 hashes with SHA-256 for any curve, and cosign 3 with the hash that suits the key.
	verifiers []sigstore.Verifier
}

// ParseKey reads a public key as cosign generate-key-pair writes it.
func ParseKey(name string, text []byte) (Key, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return Key{}, errors.New("it is no public key in PEM")
	}
	public, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return Key{}, fmt.Errorf("it holds a %s, and no public key", block.Type)
	}
	older, err := sigstore.LoadVerifier(public, crypto.SHA256)
	if err != nil {
		return Key{}, err
	}
	key := Key{name: name, verifiers: []sigstore.Verifier{older}}
	if newer, err := sigstore.LoadDefaultVerifier(public, options.WithED25519ph()); err == nil { // cosign 3 has fewer sizes of key
		key.verifiers = append(key.verifiers, newer)
	}
	return key, nil
}

// Keys trusts the signatures of some keys. Like Flux with a key, it consults no transparency log.
type Keys []Key

func (keys Keys) signerOf(signed signature) (string, error) {
	bare, err := bundle.NewBundle(&protobundle.Bundle{
		MediaType:            signed.bundle.GetMediaType(),
		Content:              signed.bundle.GetContent(),
		VerificationMaterial: &protobundle.VerificationMaterial{Content: &protobundle.VerificationMaterial_PublicKey{PublicKey: &protocommon.PublicKeyIdentifier{}}},
	})
	if err != nil {
		return "", err
	}
	for _, key := range keys {
		for _, byKey := range key.verifiers {
			if verifyWith(byKey, bare, signed.subject()) == nil {
				return "the key " + key.name, nil
			}
		}
	}
	return "", errOtherKey
}

func verifyWith(key sigstore.Verifier, signed *bundle.Bundle, subject verify.ArtifactPolicyOption) error {
	trusted := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
		return root.NewExpiringKey(key, time.Time{}, time.Time{}), nil
	})
	verifier, err := verify.NewVerifier(trusted, verify.WithNoObserverTimestamps())
	if err == nil {
		_, err = verifier.Verify(signed, verify.NewPolicy(subject, verify.WithKey()))
	}
	return err
}
