package helm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

func TestOnlyTheNewestIndexOfARepositoryStaysInMemory(t *testing.T) {
	var cache indexCache
	for revision := range 63 {
		for scope := range byte(2) {
			_, err := cache.get(session.Scope{scope}, fmt.Sprint(scope, revision), func() ([]byte, error) { return []byte("apiVersion: v1"), nil })
			require.NoError(t, err)
		}
	}
	require.Equal(t, 2, cache.parsed.Len())
}
