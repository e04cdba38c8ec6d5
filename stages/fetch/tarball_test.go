package fetch_test

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

type member struct {
	tar.Header
	content string
}

func file(name, content string) member {
	return member{tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

// archive returns a tar+gzip archive, whose last member may claim more content than it has.
func archive(t *testing.T, members ...member) string {
	t.Helper()
	var packed strings.Builder
	zipped := gzip.NewWriter(&packed)
	writer := tar.NewWriter(zipped)
	for _, m := range members {
		require.NoError(t, writer.WriteHeader(&m.Header))
		_, err := io.WriteString(writer, m.content)
		require.NoError(t, err)
	}
	_ = writer.Close()
	require.NoError(t, zipped.Close())
	return packed.String()
}

func tarball(t *testing.T, content string) sourcespec.Source {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) }))
	t.Cleanup(server.Close)
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
	return sourcespec.Source{Tarball: &sourcespec.Tarball{URL: server.URL + "/a.tar.gz?signature=sesame", Digest: digest, Revision: "v1"}}
}

func TestTarball(t *testing.T) {
	t.Run("keeps its files, and leaves out links", func(t *testing.T) {
		got := newFetcher().fetch(t, tarball(t, archive(t,
			member{Header: tar.Header{Name: "./", Typeflag: tar.TypeDir}},
			file("./apps/a.yaml", "old"), file("apps/a.yaml", "new"), file("logo.png", "kept"),
			member{Header: tar.Header{Name: "run", Mode: 0o755}},
			member{Header: tar.Header{Name: "soft", Typeflag: tar.TypeSymlink, Linkname: "../outside"}},
			member{Header: tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "logo.png"}},
			member{Header: tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}},
		)))
		require.Equal(t, "v1", got.Revision)
		require.Equal(t, map[string]string{"apps/a.yaml": "new", "logo.png": "kept", "run": ""}, got.files)
		require.Equal(t, []string{"run"}, got.executables)
		require.Equal(t, map[string]filetree.OmitReason{"soft": "symlink", "hard": "symlink"}, got.omitted)
	})
	t.Run("is not used unless its digest is right", func(t *testing.T) {
		f, source := newFetcher(), tarball(t, archive(t, file("a", "a")))
		source.Tarball.Digest = "sha256:" + strings.Repeat("0", 64)
		require.NotContains(t, f.refused(t, source, "ArtifactFailed", "should be sha256:000"), "sesame")
		require.EqualValues(t, 1, f.content.puts.Load(), "only the source is stored")
		source.Tarball.Digest = ""
		f.refused(t, source, "ArtifactFailed", "digest")
	})
	for _, name := range []string{"../a", "a/../../b", "/a", `..\a`} {
		t.Run("cannot name "+name, func(t *testing.T) {
			newFetcher().refused(t, tarball(t, archive(t, file(name, "a"))), "InvalidPath", "outside the source")
		})
	}
	for message, content := range map[string]string{
		"no tar+gzip archive":      "text",
		"unexpected EOF":           archive(t, member{Header: tar.Header{Name: "cut", Size: 100}}),
		"unpacks to over 4096 MiB": archive(t, member{Header: tar.Header{Name: "huge", Size: 5 << 30}}),
		"nested over 256 deep":     archive(t, file(strings.Repeat("a/", 300)+"b", "")),
	} {
		t.Run("fails with "+message, func(t *testing.T) {
			newFetcher().refused(t, tarball(t, content), "ArchiveOperationFailed", message)
		})
	}
	t.Run("a huge one is refused before it is downloaded", func(t *testing.T) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "3000000000") }))
		defer server.Close()
		source := tarball(t, "")
		source.Tarball.URL = server.URL
		newFetcher().refused(t, source, "ArchiveOperationFailed", "the download is over the limit of 2048 MiB")
	})
}
