package archive_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/controller/archive"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// ownDigest names each value by itself.
type ownDigest struct{}

func (ownDigest) Put(_ context.Context, value []byte) (string, error) { return string(value), nil }

func (ownDigest) Get(_ context.Context, digest string) ([]byte, error) { return []byte(digest), nil }

// A status keeps its digest across an upgrade, so the bytes must not change with
// one. If a new Go release compresses otherwise, downloads fail until each source's next fetch.
func TestATreeAlwaysPacksToTheSameBytes(t *testing.T) {
	job := &stages.Job{Payloads: stages.NewPayloads(ownDigest{}, nil)}
	require.NoError(t, stages.SourceSlot.Put(t.Context(), job.Payloads, sourcespec.Source{Git: &sourcespec.Git{}}))
	_, err := archive.Measuring(stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		files := []filetree.File{{Path: "app/a.yaml", Digest: "kind: ConfigMap\n"}, {Path: "run.sh", Digest: "exit\n", Executable: true}}
		return stages.Result{}, stages.TreeSlot.Put(ctx, job.Payloads, filetree.Tree{Files: files})
	})).Run(t.Context(), job)
	require.NoError(t, err)
	packed, err := stages.ArchiveSlot.Get(t.Context(), job.Payloads)
	require.NoError(t, err)
	require.Equal(t, "sha256:34bdb2301a14d16230f383d3c7852a6b5131e0bab815c2176f1a4a87c6290579", packed.Digest)
}
