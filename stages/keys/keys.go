// Package keys is the stage that unwraps the data keys of a run's SOPS documents. It is the only stage that sees
// master keys and calls key services, and it caches nothing.
//
// Start at [Stage.Run]. The rendering stages then call [Decrypt] with the data keys.
package keys

import (
	"context"
	"fmt"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Stage fills [stages.DecryptionSlot].
type Stage struct {
	// Keyring returns the keys and credentials of a Kustomization in namespace,
	// under the names that Flux reads from a Secret.
	Keyring func(ctx context.Context, namespace string, decryption *kustomizev1.Decryption) (map[string][]byte, error)
	// Identity returns the identity of a Kustomization in namespace. If it is nil, only the keyring has credentials.
	Identity func(namespace string, decryption *kustomizev1.Decryption) (Identity, error)
}

// Run implements [stages.Stage].
func (s *Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	spec, err := stages.SpecSlot.Get(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	identity, err := s.IdentityOf(job.Namespace, spec.Kustomization.Decryption)
	if err != nil {
		return stages.Result{}, err
	}
	entries, err := s.Keyring(ctx, job.Namespace, spec.Kustomization.Decryption)
	if err != nil && !apierrors.IsNotFound(err) {
		return stages.Result{}, err
	}
	var ring *keyring
	if err == nil {
		ring, err = newKeyring(entries, identity)
	}
	if err != nil {
		return stages.Result{}, stages.Fail(meta.BuildFailedReason, fmt.Errorf("spec.decryption: %w", err))
	}
	decryption, err := newSearch(ring, time.Now().Add(spec.Kustomization.GetTimeout())).run(ctx, job)
	if err != nil {
		return stages.Result{}, err
	}
	return stages.Result{Summary: phrase.Count(len(decryption.Keys), "data key", "data keys")}, stages.DecryptionSlot.Put(ctx, job.Payloads, decryption)
}

// IdentityOf returns the identity of a Kustomization in namespace.
func (s *Stage) IdentityOf(namespace string, decryption *kustomizev1.Decryption) (Identity, error) {
	if s.Identity == nil {
		return Identity{}, nil
	}
	return s.Identity(namespace, decryption)
}
