package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Secret is one of the tenant's Secrets. The zero value stands for a reference that is not set.
type Secret struct {
	// Origin is the field that refers to the Secret, and the Secret's name.
	Origin string
	// reason is the reason of a failure that the Secret causes.
	reason string
	Data   map[string][]byte
}

// IsSet reports whether the spec refers to a Secret.
func (s Secret) IsSet() bool { return s.Origin != "" }

// Text returns a key's value, or "" if there is no such key.
func (s Secret) Text(key string) string { return string(s.Data[key]) }

// Keys returns the Secret's keys, sorted.
func (s Secret) Keys() []string { return slices.Sorted(maps.Keys(s.Data)) }

// Invalid returns a permanent failure that names the Secret.
func (s Secret) Invalid(format string, args ...any) error {
	return failure.Newf(s.reason, "%s: %w", s.Origin, fmt.Errorf(format, args...))
}

// OptionalSecret reads the Secret that a field of the spec refers to, if the field is set.
func (s *Session) OptionalSecret(ctx context.Context, field string, ref *meta.LocalObjectReference) (Secret, error) {
	if ref == nil {
		return Secret{}, nil
	}
	return s.Secret(ctx, field, ref.Name, sourcev1.AuthenticationFailedReason)
}

// TrustedKeys reads the Secret of spec.verify. The Secret is a part of the cache key, so removing a key from it
// invalidates the trees which that key verified.
func (s *Session) TrustedKeys(ctx context.Context, name string) (Secret, error) {
	return s.Secret(ctx, "spec.verify.secretRef", name, sourcev1.VerificationError)
}

// Secret reads a Secret of the tenant's, and adds it to the scope. field and reason are for errors.
func (s *Session) Secret(ctx context.Context, field, name, reason string) (found Secret, err error) {
	found = Secret{Origin: fmt.Sprintf("%s %s/%s", field, s.Namespace, name), reason: reason}
	if s.Secrets != nil {
		found.Data, err = s.Secrets(ctx, s.Namespace, name)
	} else {
		found.Data, err = standIn(ctx, s.Payloads, name, func(s sourcespec.StandIns) map[string]map[string][]byte { return s.Secrets })
	}
	if err != nil {
		return Secret{}, readError(found.Origin, reason, err)
	}
	s.credentials = append(s.credentials, fmt.Sprintf("%s %q", field, found.Data))
	return found, nil
}

// PullSecretNames returns the imagePullSecrets of a ServiceAccount.
func (s *Session) PullSecretNames(ctx context.Context, account string) (names []string, err error) {
	if s.PullSecrets != nil {
		names, err = s.PullSecrets(ctx, s.Namespace, account)
	} else {
		names, err = standIn(ctx, s.Payloads, account, func(s sourcespec.StandIns) map[string][]string { return s.PullSecrets })
	}
	if err != nil {
		return nil, readError(fmt.Sprintf("spec.serviceAccountName %s/%s", s.Namespace, account), sourcev1.AuthenticationFailedReason, err)
	}
	return names, nil
}

var errNoCluster = errors.New("there is no cluster to read it from")

func standIn[T any](ctx context.Context, payloads *stages.Payloads, name string, of func(sourcespec.StandIns) map[string]T) (T, error) {
	standIns, err := stages.StandInsSlot.Get(ctx, payloads)
	value, found := of(standIns)[name]
	readable := err == nil || errors.Is(err, stages.ErrEmptySlot)
	if readable && !found {
		err = errNoCluster
	}
	return value, err
}

func readError(origin, reason string, err error) error {
	err = fmt.Errorf("%s: %w", origin, err)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || errors.Is(err, errNoCluster) {
		return stages.Fail(reason, err)
	}
	return err
}
