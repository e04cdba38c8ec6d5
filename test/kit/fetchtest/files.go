package fetchtest

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Folder returns the source for a folder.
func Folder(dir string) sourcespec.Source {
	return sourcespec.Source{Folder: &sourcespec.Folder{Path: dir}}
}

// WriteFolder writes files to a temporary folder, and returns its path.
func WriteFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	WriteFiles(t, dir, files)
	return dir
}

// WriteFiles writes files, by their paths below dir.
func WriteFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

// Member is an entry of a tar archive.
type Member struct {
	tar.Header
	content string
}

// File returns the member for a regular file.
func File(name, content string) Member {
	return Member{tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

// Archive returns a tar+gzip archive, whose last member may claim more content than it has.
func Archive(t *testing.T, members ...Member) string {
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

// Tarball serves content on loopback, and returns its source.
func Tarball(t *testing.T, content string) sourcespec.Source {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) }))
	t.Cleanup(server.Close)
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
	return sourcespec.Source{Tarball: &sourcespec.Tarball{URL: server.URL + "/a.tar.gz?signature=sesame", Digest: digest, Revision: "v1"}}
}
