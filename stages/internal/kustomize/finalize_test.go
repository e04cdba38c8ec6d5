package kustomize

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

func TestAKeyThatJSONCannotHoldIsExplained(t *testing.T) {
	res := &resource.Resource{RNode: *yaml.MustParse("data: {? [a] : b}\nports: {80: web}")}
	_, _, err := encode(res)
	require.Error(t, err)
	require.Equal(t, err, unencodable(err), "another error is left as it is")

	res = &resource.Resource{RNode: *yaml.MustParse("ports: {80: web, 1.5: half, true: yes}")}
	_, _, err = encode(res)
	require.Error(t, err)
	require.ErrorContains(t, unencodable(err), "so quote it")
}
