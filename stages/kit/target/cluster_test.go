package target

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
)

func TestClusterOf(t *testing.T) {
	secret := func(namespace, name, key string) ClusterRef {
		return ClusterOf(namespace, &meta.KubeConfigReference{SecretRef: &meta.SecretKeyReference{Name: name, Key: key}})
	}
	configMap := func(namespace, name string) ClusterRef {
		return ClusterOf(namespace, &meta.KubeConfigReference{ConfigMapRef: &meta.LocalObjectReference{Name: name}})
	}
	for name, test := range map[string]struct {
		a, b ClusterRef
		same bool
	}{
		"no kubeConfig, in two namespaces":     {ClusterOf("a", nil), ClusterOf("b", nil), true},
		"no key and the key value":             {secret("a", "x", ""), secret("a", "x", "value"), true},
		"no key and the key value.yaml":        {secret("a", "x", ""), secret("a", "x", "value.yaml"), true},
		"one ConfigMap":                        {configMap("a", "x"), configMap("a", "x"), true},
		"no key and another key":               {secret("a", "x", ""), secret("a", "x", "staging"), false},
		"two keys":                             {secret("a", "x", "production"), secret("a", "x", "staging"), false},
		"two Secrets":                          {secret("a", "x", ""), secret("a", "y", ""), false},
		"one name in two namespaces":           {secret("a", "x", ""), secret("b", "x", ""), false},
		"a Secret and a ConfigMap of one name": {secret("a", "x", ""), configMap("a", "x"), false},
		"an empty kubeConfig and none":         {ClusterOf("a", &meta.KubeConfigReference{}), ClusterOf("a", nil), false},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.same, test.a == test.b)
			require.Equal(t, test.same, test.a.String() == test.b.String())
		})
	}
	require.True(t, ClusterOf("a", nil).IsLocal())
	require.False(t, secret("a", "x", "").IsLocal())
	require.False(t, ClusterOf("a", &meta.KubeConfigReference{}).IsLocal())
}
