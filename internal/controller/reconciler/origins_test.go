package reconciler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
)

func TestAPanicWhileReadingTheParentStartsNoRun(t *testing.T) {
	child := &api.Kustomization{}
	child.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/namespace": "team", "kustomize.toolkit.fluxcd.io/name": "parent"}
	withoutLog := &controller.Env{}
	err := NewOrigins(withoutLog).Put(t.Context(), nil, controller.ApplierOf(child), nil)
	require.ErrorIs(t, err, controller.ErrSecretsUnknown)
}
