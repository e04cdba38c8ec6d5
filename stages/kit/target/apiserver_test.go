package target_test

import (
	"errors"
	"os"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func specOf(account string, kubeConfig *meta.KubeConfigReference) *api.KustomizationSpec {
	spec := &api.KustomizationSpec{}
	spec.ServiceAccountName = account
	spec.KubeConfig = kubeConfig
	return spec
}

func inSecret(name, key string) *meta.KubeConfigReference {
	return &meta.KubeConfigReference{SecretRef: &meta.SecretKeyReference{Name: name, Key: key}}
}

func inConfigMap(name string) *meta.KubeConfigReference {
	return &meta.KubeConfigReference{ConfigMapRef: &meta.LocalObjectReference{Name: name}}
}

// userOf asks the API server who a target is.
func userOf(t *testing.T, found *target.Target) string {
	t.Helper()
	review := &authenticationv1.SelfSubjectReview{}
	require.NoError(t, found.Client.Create(t.Context(), review))
	return review.Status.UserInfo.Username
}

func TestResolver(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	resolver := func(options target.Options) *target.Resolver {
		targets, err := target.NewResolver(plane.Config, options)
		require.NoError(t, err)
		return targets
	}
	kubeconfig, err := os.ReadFile(plane.Kubeconfig)
	require.NoError(t, err)
	secret := &corev1.Secret{ObjectMeta: named("remote"), Data: map[string][]byte{"value.yaml": kubeconfig, "broken": []byte("users: sesame")}}
	require.NoError(t, plane.Client.Create(t.Context(), secret))
	require.NoError(t, plane.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named("deployer")}))
	for name, data := range map[string]map[string]string{
		"generic":    {"provider": "generic", "address": plane.Config.Host, "serviceAccountName": "deployer", "ca.crt": string(plane.Config.CAData)},
		"cloud":      {"provider": "aws"},
		"plain":      {"provider": "generic", "address": "http://cluster.invalid"},
		"no-account": {"provider": "generic", "address": plane.Config.Host},
	} {
		require.NoError(t, plane.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named(name), Data: data}))
	}
	admin := userOf(t, resolver(target.Options{}).Own())
	const deployer = "system:serviceaccount:default:deployer"

	for name, test := range map[string]struct {
		options    target.Options
		spec       *api.KustomizationSpec
		user       string
		local      bool
		privileged bool
	}{
		"no account":                    {spec: specOf("", nil), user: admin, local: true, privileged: true},
		"the default account":           {options: target.Options{DefaultServiceAccount: "deployer"}, spec: specOf("", nil), user: deployer, local: true},
		"the spec's account":            {options: target.Options{DefaultServiceAccount: "other"}, spec: specOf("deployer", nil), user: deployer, local: true},
		"a kubeconfig":                  {spec: specOf("", inSecret("remote", "")), user: admin},
		"a kubeconfig and an account":   {spec: specOf("deployer", inSecret("remote", "")), user: deployer},
		"an agent, with any kubeconfig": {options: target.Options{Agent: true}, spec: specOf("", inSecret("absent", "")), user: admin, local: true, privileged: true},
	} {
		t.Run("resolves "+name, func(t *testing.T) {
			found, err := resolver(test.options).For(t.Context(), "default", test.spec)
			require.NoError(t, err)
			require.Equal(t, test.user, userOf(t, found))
			require.Equal(t, test.local, found.Local)
			require.Equal(t, test.privileged, found.Privileged())
		})
	}

	targets := resolver(target.Options{WorkloadIdentity: true})
	for message, test := range map[string]struct {
		spec *api.KustomizationSpec
		gone bool
	}{
		"is no valid name":                         {spec: specOf("a:b", nil)},
		"needs secretRef or configMapRef":          {spec: specOf("", &meta.KubeConfigReference{})},
		`secrets "absent" not found`:               {spec: specOf("", inSecret("absent", "")), gone: true},
		"has no key other":                         {spec: specOf("", inSecret("remote", "other"))},
		"is refused: it cannot be parsed":          {spec: specOf("", inSecret("remote", "broken"))},
		`configmaps "absent" not found`:            {spec: specOf("", inConfigMap("absent")), gone: true},
		"a cloud's identity, which only serve has": {spec: specOf("", inConfigMap("cloud"))},
		"an address that starts with https":        {spec: specOf("", inConfigMap("plain"))},
		"needs a serviceAccountName":               {spec: specOf("", inConfigMap("no-account"))},
	} {
		t.Run("refuses with "+message, func(t *testing.T) {
			_, err := targets.For(t.Context(), "default", test.spec)
			require.ErrorContains(t, err, message)
			refusal, ok := errors.AsType[*target.Error](err)
			require.True(t, ok)
			require.Equal(t, test.gone, refusal.Gone)
		})
	}

	t.Run("a ConfigMap needs the feature gate", func(t *testing.T) {
		_, err := resolver(target.Options{}).For(t.Context(), "default", specOf("", inConfigMap("generic")))
		require.ErrorContains(t, err, "ObjectLevelWorkloadIdentity")
		found, err := targets.For(t.Context(), "default", specOf("", inConfigMap("generic")))
		require.NoError(t, err)
		require.Equal(t, plane.Config.Host, found.Config.Host)
		require.False(t, found.Local)
	})

	t.Run("a target is shared until its kubeconfig changes", func(t *testing.T) {
		resolve := func() *target.Target {
			found, err := targets.For(t.Context(), "default", specOf("", inSecret("remote", "")))
			require.NoError(t, err)
			return found
		}
		before := resolve()
		require.Same(t, before, resolve())
		secret.Data["value.yaml"] = append(kubeconfig, "# rotated\n"...)
		require.NoError(t, plane.Client.Update(t.Context(), secret))
		require.NotEqual(t, before.Identity, resolve().Identity)
	})

	t.Run("a ServiceAccount that is gone is reported", func(t *testing.T) {
		check := func(account string) error {
			found, err := targets.For(t.Context(), "default", specOf(account, nil))
			require.NoError(t, err)
			return targets.CheckAccount(t.Context(), found)
		}
		require.NoError(t, check(""))
		require.NoError(t, check("deployer"))
		refusal, ok := errors.AsType[*target.Error](check("absent"))
		require.True(t, ok && refusal.Gone)
	})

	for name, test := range map[string]struct {
		entry kustomizev1.ResourceRef
		found bool
	}{
		"an object":                  {kustomizev1.ResourceRef{ID: "default_remote__Secret", Version: "v1"}, true},
		"a version that is gone":     {kustomizev1.ResourceRef{ID: "default_remote__Secret", Version: "v1beta1"}, true},
		"a cluster-scoped object":    {kustomizev1.ResourceRef{ID: "_default__Namespace", Version: "v1"}, true},
		"a missing object":           {kustomizev1.ResourceRef{ID: "default_absent__Secret", Version: "v1"}, false},
		"an unknown kind":            {kustomizev1.ResourceRef{ID: "default_a_example.com_Widget", Version: "v1"}, false},
		"an entry with no namespace": {kustomizev1.ResourceRef{ID: "_remote__Secret", Version: "v1"}, false},
		"an impossible name":         {kustomizev1.ResourceRef{ID: "default_a/b__Secret", Version: "v1"}, false},
	} {
		t.Run("Find of "+name, func(t *testing.T) {
			live, err := target.Find(t.Context(), targets.Own().Client, test.entry)
			require.NoError(t, err)
			require.Equal(t, test.found, live != nil)
		})
	}
}
