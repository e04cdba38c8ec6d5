// Package cosign finds an OCI artifact's signatures, and has sigstore's library verify them. Start at [Verify].
//
// It reads both of cosign's formats: a Sigstore bundle that refers to the artifact, and the older tag that ends in .sig.
package cosign

import (
	"errors"
	"fmt"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// ErrUnverified means that the registry answered, and has no valid signature by a trusted signer.
var ErrUnverified = errors.New("no trusted key or identity has signed it")

// Trust says whose signatures count. It is [Keys] or [Keyless].
type Trust interface {
	// signerOf names who made a signature, or says why the signature does not count.
	signerOf(signed signature) (string, error)
}

// Verify returns the signer of a trusted signature that names artifact's digest.
func Verify(artifact name.Digest, trust Trust, options ...remote.Option) (signer string, err error) {
	var readErr error
	unverified := ErrUnverified
	for signed, err := range (finder{artifact, options}).signatures() {
		if err != nil {
			readErr = errors.Join(readErr, err)
			continue
		}
		signer, err := trust.signerOf(signed)
		if err == nil {
			return signer, nil
		}
		if !errors.Is(err, errOtherKey) {
			unverified = fmt.Errorf("%w; the last signature fails: %w", ErrUnverified, err)
		}
	}
	if readErr != nil {
		return "", fmt.Errorf("reading signatures: %w", readErr)
	}
	return "", unverified
}
