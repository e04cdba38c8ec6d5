package e2e

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A limit on the size of files makes the kernel refuse writes, as a full disk does.
func TestFullDiskStopsServeAndPrunesNothing(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := teamOfTwo(t, own)
	first := team.awaitReady("app").Status.LastFinishedRun

	must(t, unix.Prlimit(own.server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: 1}, nil))
	team.patch(team.kustomization("app"), "spec: {path: ./next}")
	require.Regexp(t, `file too large.*free space`, own.awaitLogged(t, "sluice: the data folder cannot be written"))
	require.EqualError(t, own.server.Stop(syscall.Signal(0)), "exit status 1")
	team.wantConfigMaps("a=1", "keep=1")

	own.serve(t, "--data-dir", own.dataDir)
	team.awaitReady("app")
	team.wantConfigMaps("b=1", "keep=1")
	own.run(t, "log", "--data-dir", own.dataDir, first)
}
