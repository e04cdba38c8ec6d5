//go:build volumes

// These tests mount file systems, so make test-volumes runs them in namespaces of their own.

package retention_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/retention"
)

const (
	volumeSize = 128 << 20
	largeFile  = 400 << 10
)

// volumeRig hosts a data folder on a small file system of its own, and commits until the store holds a quarter of it.
func volumeRig(t *testing.T) (r *rig, ids []string) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", volumeSize)))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	r = hostRig(t, dir)
	for r.usage().Used < volumeSize/4 {
		id, err := r.commit("app", largeFile)
		require.NoError(t, err)
		ids = append(ids, id)
	}
	return r, ids
}

// fillVolume takes all free space of the volume but some bytes, as another program would.
func (r *rig) fillVolume(leave int64) (remove func()) {
	r.t.Helper()
	file, err := os.CreateTemp(r.dir, "other-")
	require.NoError(r.t, err)
	defer file.Close()
	require.Eventually(r.t, func() bool {
		var stats unix.Statfs_t
		return unix.Statfs(r.dir, &stats) == nil && unix.Fallocate(int(file.Fd()), 0, 0, int64(stats.Bavail)*stats.Bsize-leave) == nil
	}, time.Minute, time.Millisecond)
	return func() { require.NoError(r.t, os.Remove(file.Name())) }
}

func (r *rig) reserves() int {
	paths, _ := filepath.Glob(filepath.Join(r.dir, "reserve.*")) // the pattern is valid
	return len(paths)
}

func TestAVolumeThatAnotherProgramFillsCostsOnlyHistory(t *testing.T) {
	r, ids := volumeRig(t)
	bound := retention.Bound{}.Of(r.usage())
	// A little is left, since JetStream may write on its own before the reserve is given up.
	remove := r.fillVolume(volumeSize / 128)
	for err := error(nil); err == nil; {
		var id string
		id, err = r.commit("app", largeFile)
		if err == nil {
			ids = append(ids, id)
		}
	}
	require.ErrorIs(t, r.Full(), bus.ErrFull)
	require.NoError(t, r.Bus.Broken())
	require.Equal(t, 1, r.reserves())

	alerts, stop := r.serve(r.keeper(retention.Policy{}))
	awaitAlert(t, alerts, retention.HistoryDroppedReason)
	stop()
	require.False(t, r.has(ids[0]))
	require.True(t, r.has(ids[len(ids)-10]))
	_, err := r.commit("app", largeFile)
	require.NoError(t, err)
	r.verify()

	remove()
	require.Eventually(t, func() bool { return r.reserves() == 2 }, time.Minute, time.Millisecond)
	require.InDelta(t, bound, retention.Bound{}.Of(r.usage()), volumeSize/16)
}

func TestAFullVolumeIsReportedFarBelowTheBound(t *testing.T) {
	r, _ := volumeRig(t)
	_, err := r.keeper(retention.Policy{}).Shrink(t.Context(), time.Now(), 0)
	require.NoError(t, err)
	r.fillVolume(volumeSize / 8)
	alerts, stop := r.serve(r.keeper(retention.Policy{}))
	defer stop()
	awaitAlert(t, alerts, retention.NearlyFullReason)
}

func TestTrimWorksOnAVolumeWithNoByteLeft(t *testing.T) {
	r, ids := volumeRig(t)
	for _, target := range []int64{volumeSize / 8, volumeSize / 32} {
		r.Bus.Close()
		r.fillVolume(0)
		r = r.another()
		_, err := r.keeper(retention.Policy{}).Shrink(t.Context(), time.Now(), target)
		require.NoError(t, err)
		require.InDelta(t, target, r.usage().Used, 2*largeFile)
		require.True(t, r.has(ids[len(ids)-1]))
		r.verify()
	}
	r.Bus.Close()
	_, err := hostRig(t, r.dir).commit("app", largeFile)
	require.NoError(t, err)
}
