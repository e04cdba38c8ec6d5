package reconciler

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
)

func TestAPanicWhileReadingTheParentStartsNoRun(t *testing.T) {
	child := &api.Kustomization{}
	child.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/namespace": "team", "kustomize.toolkit.fluxcd.io/name": "parent"}
	withoutLog := &controller.Env{}
	err := NewOrigins(withoutLog).Put(t.Context(), nil, controller.ApplierOf(child), nil)
	require.ErrorIs(t, err, controller.ErrSecretsUnknown)
}

func TestAValueThatNoRenderVouchesForIsAssumedSecret(t *testing.T) {
	parse := func(spec string) *api.HelmRelease {
		release := &api.HelmRelease{}
		require.NoError(t, yaml.Unmarshal([]byte("spec: {"+spec+"}"), release))
		return release
	}
	const patched = "releaseName: a-variable, postRenderers: [{kustomize: {patches: [{patch: a patch, target: {kind: Service}}]}}], "
	live := parse(patched + "values: {login: {user: same, password: former}}")

	origins := stages.Origins{}
	assumeSecrets(origins, []string{"variable", "unused"}, live, nil)
	require.Equal(t, []string{"a patch", "former", "same", "variable"}, origins[""].Secrets)
	require.True(t, origins["/spec/postRenderers/0/kustomize/patches/0"].Secret)

	origins = stages.Origins{}
	assumeSecrets(origins, nil, live, parse(patched+"values: {login: {user: same, password: newer}}"))
	require.Equal(t, []string{"former"}, origins[""].Secrets)
	require.True(t, origins["/spec/values/login/password"].Secret)
	require.False(t, origins["/spec/values/login/user"].Secret)
}
