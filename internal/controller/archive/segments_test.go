package archive_test

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/controller/archive"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
)

func TestACommitPacksOnlyTheSegmentThatItChanges(t *testing.T) {
	ctx := t.Context()
	content := &fetchtest.CountingContent{}
	tree := filetree.Tree{Files: make([]filetree.File, 5000)}
	want := map[string]string{}
	set := func(i int, text string) {
		digest, _ := content.Put(ctx, []byte(text))
		tree.Files[i] = filetree.File{Path: fmt.Sprintf("%04d.yaml", i), Digest: digest, Size: int64(len(text))}
		want[tree.Files[i].Path] = text
	}
	for i := range tree.Files {
		set(i, fmt.Sprint("number: ", i))
	}
	fetch := archive.Measuring(stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		digest, err := stages.PutTree(ctx, content, tree)
		stages.TreeSlot.Refer(job.Payloads, digest)
		return stages.Result{}, err
	}))
	measure := func() sourcespec.Archive {
		job := &stages.Job{Payloads: stages.NewPayloads(stages.CacheTrees(content), nil)}
		require.NoError(t, stages.SourceSlot.Put(ctx, job.Payloads, sourcespec.Source{Git: &sourcespec.Git{}}))
		_, err := fetch.Run(ctx, job)
		require.NoError(t, err)
		packed, err := stages.ArchiveSlot.Get(ctx, job.Payloads)
		require.NoError(t, err)
		return packed
	}
	measure()
	set(2500, "changed")
	content.Gets.Store(0)
	packed := measure()
	require.Less(t, content.Gets.Load(), int64(filetree.MaxPart+100))

	download := func(wanted sourcespec.Archive) (digest string) {
		response := httptest.NewRecorder()
		find := func(context.Context, string) (sourcespec.Archive, error) { return wanted, nil }
		archive.Handler(content, find).ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, "/a.tar.gz", nil))
		digest = fmt.Sprintf("sha256:%x", sha256.Sum256(response.Body.Bytes()))
		require.Equal(t, want, unpack(t, response.Body))
		return digest
	}
	require.Equal(t, packed.Digest, download(packed), "the server, which has no cache, makes the same bytes")
	require.Equal(t, "sha256:184634a7b532cfffc971f3edff9030b67ba9e04d5cd55d607a1d32527ebcb4c8", packed.Digest)
	packed.Segmented = false
	require.Equal(t, "sha256:bc516bfffb4dd131bf5e2ea75f5e1e0111302f3c7cfd1c2d82f1683a642c2d7a", download(packed), "an earlier release's artifact keeps its bytes")
}

// unpack reads one gzip stream to its checksum.
func unpack(t *testing.T, packed io.Reader) map[string]string {
	unzipped, err := gzip.NewReader(packed)
	require.NoError(t, err)
	unzipped.Multistream(false)
	files := map[string]string{}
	entries := tar.NewReader(unzipped)
	for header, err := entries.Next(); err == nil; header, err = entries.Next() {
		text, err := io.ReadAll(entries)
		require.NoError(t, err)
		files[header.Name] = string(text)
	}
	rest, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	require.Empty(t, rest)
	return files
}
