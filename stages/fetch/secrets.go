package fetch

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
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// secret is a Secret of the tenant's. The zero value stands for a field that names none.
type secret struct {
	// origin is the field that names it, and its name.
	origin string
	// reason is that of a failure which the Secret causes.
	reason string
	data   map[string][]byte
}

func (s secret) named() bool { return s.origin != "" }

func (s secret) text(key string) string { return string(s.data[key]) }

func (s secret) keys() []string { return slices.Sorted(maps.Keys(s.data)) }

func (s secret) invalid(format string, args ...any) error {
	return failf(s.reason, "%s: %w", s.origin, fmt.Errorf(format, args...))
}

// credentials reads the Secret that a field of the spec names.
func (f *fetcher) credentials(ctx context.Context, field string, ref *meta.LocalObjectReference) (secret, error) {
	if ref == nil {
		return secret{}, nil
	}
	return f.secret(ctx, field, ref.Name, sourcev1.AuthenticationFailedReason)
}

// trustedKeys reads the Secret of spec.verify. Since it becomes a part of the
// cache key, a key that is withdrawn stops vouching for what it signed.
func (f *fetcher) trustedKeys(ctx context.Context, name string) (secret, error) {
	return f.secret(ctx, "spec.verify.secretRef", name, sourcev1.VerificationError)
}

func (f *fetcher) secret(ctx context.Context, field, name, reason string) (found secret, err error) {
	found = secret{origin: fmt.Sprintf("%s %s/%s", field, f.namespace, name), reason: reason}
	if f.Secrets != nil {
		found.data, err = f.Secrets(ctx, f.namespace, name)
	} else {
		found.data, err = standIn(ctx, f.payloads, name, func(s sourcespec.StandIns) map[string]map[string][]byte { return s.Secrets })
	}
	if err != nil {
		return secret{}, unreadable(found.origin, reason, err)
	}
	f.presented = append(f.presented, fmt.Sprintf("%s %q", field, found.data))
	return found, nil
}

// pullSecretNames returns the imagePullSecrets of a ServiceAccount.
func (f *fetcher) pullSecretNames(ctx context.Context, account string) (names []string, err error) {
	if f.PullSecrets != nil {
		names, err = f.PullSecrets(ctx, f.namespace, account)
	} else {
		names, err = standIn(ctx, f.payloads, account, func(s sourcespec.StandIns) map[string][]string { return s.PullSecrets })
	}
	if err != nil {
		return nil, unreadable(fmt.Sprintf("spec.serviceAccountName %s/%s", f.namespace, account), sourcev1.AuthenticationFailedReason, err)
	}
	return names, nil
}

var errNoCluster = errors.New("there is no cluster to read it from")

func standIn[T any](ctx context.Context, payloads *stages.Payloads, name string, of func(sourcespec.StandIns) map[string]T) (T, error) {
	standIns, err := stages.StandInsSlot.Get(ctx, payloads)
	value, found := of(standIns)[name]
	if !found && (err == nil || errors.Is(err, stages.ErrEmptySlot)) {
		err = errNoCluster
	}
	return value, err
}

func unreadable(origin, reason string, err error) error {
	err = fmt.Errorf("%s: %w", origin, err)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || errors.Is(err, errNoCluster) {
		return stages.Fail(reason, err)
	}
	return err
}
