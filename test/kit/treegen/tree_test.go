package treegen_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func TestASeedDecidesTheTree(t *testing.T) {
	for seed := range uint64(20) {
		require.Equal(t, treegen.Generate(seed), treegen.Generate(seed))
		require.NotEqual(t, treegen.Generate(seed), treegen.Generate(seed+1))
	}
}
