package child_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/remote/child"
)

func TestAnIdleChildGivesBackItsMemory(t *testing.T) {
	const filled = 32 << 20
	result, err := newPool(t).Run(t.Context(), "fill", newJob("a"), child.Extra{Input: []byte(strconv.Itoa(filled))})
	require.NoError(t, err)
	pid, err := strconv.Atoi(result.Summary)
	require.NoError(t, err)
	process, err := procfs.NewProc(pid)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		memory, err := process.NewStatus()
		return err == nil && memory.VmRSS+filled/2 < memory.VmHWM // the race detector keeps memory of its own
	}, time.Minute, 50*time.Millisecond)
}
