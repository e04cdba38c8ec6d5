package bus

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus/internal/pack"
)

func TestAnOpenedPackStaysOnlyWhileItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache packCache
		entry := &packEntry{}
		cache.add(&openedPack{Pack: &pack.Pack{}, entry: entry})
		for range 3 {
			time.Sleep(openFor / 2)
			require.NotNil(t, cache.find(entry))
		}
		time.Sleep(2 * openFor)
		require.Nil(t, cache.find(entry))
	})
}
