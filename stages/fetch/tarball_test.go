package fetch_test

import (
	"archive/tar"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
)

func TestTarball(t *testing.T) {
	t.Run("keeps its files, and leaves out links", func(t *testing.T) {
		got := fetchtest.New().Fetch(t, fetchtest.Tarball(t, fetchtest.Archive(t,
			fetchtest.Member{Header: tar.Header{Name: "./", Typeflag: tar.TypeDir}},
			fetchtest.File("./apps/a.yaml", "old"), fetchtest.File("apps/a.yaml", "new"), fetchtest.File("logo.png", "kept"),
			fetchtest.Member{Header: tar.Header{Name: "run", Mode: 0o755}},
			fetchtest.Member{Header: tar.Header{Name: "soft", Typeflag: tar.TypeSymlink, Linkname: "../outside"}},
			fetchtest.Member{Header: tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "logo.png"}},
			fetchtest.Member{Header: tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}},
		)))
		require.Equal(t, "v1", got.Revision)
		require.Equal(t, map[string]string{"apps/a.yaml": "new", "logo.png": "kept", "run": ""}, got.Files)
		require.Equal(t, []string{"run"}, got.Executables)
		require.Equal(t, map[string]filetree.OmitReason{"soft": "symlink", "hard": "symlink"}, got.Omitted)
	})
	t.Run("keeps its empty folders", func(t *testing.T) {
		folder := func(name string) fetchtest.Member {
			return fetchtest.Member{Header: tar.Header{Name: name, Typeflag: tar.TypeDir}}
		}
		f := fetchtest.New()
		got := f.Fetch(t, fetchtest.Tarball(t, fetchtest.Archive(t, folder("apps/"), fetchtest.File("apps/a.yaml", ""), folder("./later/"), folder("later/eu"))))
		require.Equal(t, map[string]filetree.OmitReason{"later/eu": filetree.OmitEmpty}, got.Omitted)
		tree, err := stages.GetTree(t.Context(), f.Content, got.Digest)
		require.NoError(t, err)
		require.True(t, tree.HasFolder("later") && tree.HasFolder("later/eu"))
		require.EqualError(t, tree.Missing("later/eu/a.yaml"), "later/eu/a.yaml does not exist")
	})
	t.Run("is not used unless its digest is right", func(t *testing.T) {
		f, source := fetchtest.New(), fetchtest.Tarball(t, fetchtest.Archive(t, fetchtest.File("a", "a")))
		source.Tarball.Digest = "sha256:" + strings.Repeat("0", 64)
		require.NotContains(t, f.Refused(t, source, "ArtifactFailed", "should be sha256:000"), "sesame")
		require.EqualValues(t, 1, f.Content.Puts.Load(), "only the source is stored")
		source.Tarball.Digest = ""
		f.Refused(t, source, "ArtifactFailed", "digest")
	})
	for _, name := range []string{"../a", "a/../../b", "/a", `..\a`} {
		t.Run("cannot name "+name, func(t *testing.T) {
			fetchtest.New().Refused(t, fetchtest.Tarball(t, fetchtest.Archive(t, fetchtest.File(name, "a"))), "InvalidPath", "outside the source")
		})
	}
	for message, content := range map[string]string{
		"no tar+gzip archive":      "text",
		"unexpected EOF":           fetchtest.Archive(t, fetchtest.Member{Header: tar.Header{Name: "cut", Size: 100}}),
		"unpacks to over 4096 MiB": fetchtest.Archive(t, fetchtest.Member{Header: tar.Header{Name: "huge", Size: 5 << 30}}),
		"nested over 256 deep":     fetchtest.Archive(t, fetchtest.File(strings.Repeat("a/", 300)+"b", "")),
	} {
		t.Run("fails with "+message, func(t *testing.T) {
			fetchtest.New().Refused(t, fetchtest.Tarball(t, content), "ArchiveOperationFailed", message)
		})
	}
	t.Run("a huge one is refused before it is downloaded", func(t *testing.T) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "3000000000") }))
		defer server.Close()
		source := fetchtest.Tarball(t, "")
		source.Tarball.URL = server.URL
		fetchtest.New().Refused(t, source, "ArchiveOperationFailed", "the download is over the limit of 2048 MiB")
	})
}
