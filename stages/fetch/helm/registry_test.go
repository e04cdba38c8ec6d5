package helm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheFirstPartOfAChartsAddressIsItsHost(t *testing.T) {
	for address, want := range map[string]string{
		"oci://harbor/charts/shop":             "harbor/charts/shop",
		"oci://registry.example.com:5000/shop": "registry.example.com:5000/shop",
		"oci://docker.io/charts/shop":          "index.docker.io/charts/shop",
	} {
		repository, err := parseChartRepository(address, false)
		require.NoError(t, err)
		require.Equal(t, want, repository.RegistryStr()+"/"+repository.RepositoryStr())
	}
}
